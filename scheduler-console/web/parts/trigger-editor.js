// One trigger of the form, with a preview of its next times that follows the typing.

import { send, session } from "../api.js";
import { h } from "../dom.js";
import { redraw } from "../screen.js";
import { field, tidy } from "./fields.js";
import { nextTimes } from "./widgets.js";

const TYPING_PAUSE = 200;

/** The key that makes each kind of trigger. `initial_delay` does so only alone, and so comes last. */
const KINDS = [
  { name: "cron", kind: "Cron", label: "Expression", usual: "0 9 * * MON-FRI" },
  { name: "fixed_rate", kind: "Fixed rate", label: "Every", usual: "15m" },
  { name: "fixed_delay", kind: "Fixed delay", label: "After each run, wait", usual: "30s" },
  { name: "at", kind: "Once, at a time", label: "At", usual: "2030-01-31 09:00" },
  { name: "initial_delay", kind: "Once, after a delay", label: "After", usual: "1h 30m" },
];
const INTERVALS = ["fixed_rate", "fixed_delay"];
const DIALECTS = { unix: "Unix", spring: "Spring", quartz: "Quartz" };
const OPTIONS = [
  { name: "dialect", label: "Dialect", usual: "By its fields", choices: DIALECTS, only: ["cron"] },
  { name: "initial_delay", label: "First run after", hint: "As in 10m", only: INTERVALS },
  { name: "window", label: "Between", hint: "As in 09:00-17:00", only: INTERVALS },
  { name: "days", label: "On days", hint: "As in MON-FRI", only: INTERVALS },
  { name: "start", label: "From", hint: "As in 2030-01-31; UTC if no zone is given" },
  { name: "end", label: "Until", hint: "As in 2030-12-31 18:00" },
  { name: "max_runs", label: "Most runs", isCount: true },
  { name: "jitter", label: "Jitter", hint: "As in 30s" },
];
const FIELDS = [...KINDS, ...OPTIONS, { name: "zone" }];

let serial = 0;

export function triggerEditor(definition = { cron: "" }) {
  const key = ++serial;
  const values = { ...definition };
  const choice = { kind: KINDS.find(({ name }) => name in values)?.name ?? "cron" };
  const kept = Object.keys(values).filter((name) => !FIELDS.some((spec) => spec.name === name));
  const shownOptions = () => OPTIONS.filter(({ only }) => only?.includes(choice.kind) ?? true);
  const startsOpen = shownOptions().some(({ name }) => name in values && name !== "dialect");
  const countFields = (cron = "") => cron.trim().split(/\s+/).length;
  let preview, timer;
  let latest = 0;

  /** What was typed for another kind is left out, but is still there on switching back. */
  function read() {
    const trigger = tidy(values, FIELDS);
    const shown = ["zone", choice.kind, ...shownOptions().map(({ name }) => name)];
    for (const { name } of FIELDS) if (!shown.includes(name)) delete trigger[name];
    // Sent though blank, or a rate with a first delay would quietly become a one-shot.
    return { [choice.kind]: "", ...trigger };
  }

  function changed() {
    const turn = ++latest;
    clearTimeout(timer);
    timer = setTimeout(async () => {
      const trigger = read();
      const answer =
        trigger[choice.kind] &&
        (await send("POST", "preview", {}, trigger).catch((error) => ({ error })));
      if (turn !== latest) return;
      preview = answer;
      redraw();
    }, TYPING_PAUSE);
    redraw();
  }

  /** The server names a dialect for every expression, which needn't fit one of another length. */
  function typed() {
    const isReshaped = countFields(values.cron) !== countFields(definition.cron);
    if (definition.dialect === "unix" && values.dialect === "unix" && isReshaped)
      delete values.dialect;
    changed();
  }

  function result() {
    if (!preview) return h("p.muted", "The next times appear here as you type.");
    if (preview.error) return h("p.error", preview.error.message);
    return h("h3", preview.description);
  }

  function draw(number, remove) {
    const kinds = Object.fromEntries(KINDS.map(({ name, kind }) => [name, kind]));
    const main = KINDS.find(({ name }) => name === choice.kind);
    const attributes = {
      class: "code",
      required: true,
      "aria-invalid": Boolean(preview?.error),
      "aria-describedby": `preview-${key}`,
    };
    // The API reads a date that has no zone in UTC, whatever the scheduler's zone is.
    const usualZone = choice.kind === "at" ? "UTC" : session.info?.zone;
    return h(
      "fieldset.trigger-editor",
      { key },
      h("legend.unseen", `Trigger ${number}`),
      h(
        "div",
        h(
          "div.fields",
          field(choice, { name: "kind", label: "Kind", choices: kinds }, changed),
          field(values, { ...main, attributes }, typed),
          field(
            values,
            { name: "zone", label: "Zone", usual: usualZone, attributes: { list: "zones" } },
            changed,
          ),
        ),
        h(
          "details",
          { open: startsOpen },
          h("summary", "More options"),
          h(
            "div.fields",
            shownOptions().map((spec) => field(values, spec, changed)),
          ),
        ),
        kept.length > 0 && h("p.muted", `Kept as they are: ${kept.join(", ")}.`),
        h(
          "button.small.danger",
          { type: "button", onclick: remove, "aria-label": `Remove trigger ${number}` },
          "Remove trigger",
        ),
      ),
      h(
        "div.preview",
        h("div", { id: `preview-${key}`, role: "status" }, result()),
        preview?.next_times && nextTimes(preview),
      ),
    );
  }

  changed();
  return { read, draw };
}
