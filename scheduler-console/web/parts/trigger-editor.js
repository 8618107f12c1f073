// One trigger of the form, with a preview of its next times that follows the typing.

import { send } from "../api.js";
import { h } from "../dom.js";
import { isSame } from "../json.js";
import { redraw } from "../screen.js";
import { Draft, Mistake, reason, textsOf } from "./draft.js";
import { field } from "./fields.js";
import { nextTimes } from "./widgets.js";

const TYPING_PAUSE = 200;

/** The key that makes each kind of trigger. `initial_delay` does so only alone, and so comes last. */
const KINDS = [
  { name: "cron", kind: "Cron", label: "Expression", usual: "0 9 * * MON-FRI", isVerbatim: true },
  { name: "fixed_rate", kind: "Fixed rate", label: "Every", usual: "15m", isDuration: true },
  {
    name: "fixed_delay",
    kind: "Fixed delay",
    label: "After each run, wait",
    usual: "30s",
    isDuration: true,
  },
  { name: "at", kind: "Once, at a time", label: "At", usual: "2030-01-31 09:00", isDate: true },
  {
    name: "initial_delay",
    kind: "Once, after a delay",
    label: "After",
    usual: "1h 30m",
    isDuration: true,
  },
];
const KIND = {
  name: "kind",
  label: "Kind",
  choices: Object.fromEntries(KINDS.map(({ name, kind }) => [name, kind])),
};
const ZONE = {
  name: "zone",
  label: "Zone",
  hint: "A name, or as in +05:30",
  attributes: { list: "zones" },
};
const INTERVALS = ["fixed_rate", "fixed_delay"];
const DIALECTS = { unix: "Unix", spring: "Spring", quartz: "Quartz" };
const OPTIONS = [
  { name: "dialect", label: "Dialect", usual: "By its fields", choices: DIALECTS, only: ["cron"] },
  { name: "initial_delay", label: "First run after", isDuration: true, only: INTERVALS },
  {
    name: "anchor",
    label: "Counted from",
    hint: "As in 2030-01-31 09:00",
    isDate: true,
    only: ["fixed_rate"],
  },
  { name: "window", label: "Between", hint: "As in 09:00-17:00", only: INTERVALS },
  { name: "days", label: "On days", hint: "As in MON-FRI", only: INTERVALS },
  { name: "start", label: "From", hint: "As in 2030-01-31", isDate: true },
  { name: "end", label: "Until", hint: "As in 2030-12-31 18:00", isDate: true },
  { name: "max_runs", label: "Most runs", isCount: true },
  { name: "jitter", label: "Jitter", isDuration: true },
];
const FIELDS = [...KINDS, ...OPTIONS, ZONE];

let serial = 0;

/** A date as a clock in the trigger's zone shows it. A whole day's edge is only the date. */
function localText(name, instant) {
  const text = instant.replace(/(Z|[+-]\d\d:\d\d)$/, "").replace("T", " ");
  const edge = { start: " 00:00:00", end: " 23:59:59.999999" }[name];
  if (edge && text.endsWith(edge)) return text.slice(0, -edge.length);
  return text.replace(/( \d\d:\d\d):00$/, "$1");
}

function openingTexts({ definition = {}, local_dates: dates = {} } = {}) {
  const texts = textsOf(definition, FIELDS);
  for (const [name, instant] of Object.entries(dates)) texts[name] = localText(name, instant);
  return { ...texts, kind: KINDS.find(({ name }) => name in definition)?.name ?? "cron" };
}

/** The keys that the form has no field for. */
const keptKeys = ({ definition = {} } = {}) =>
  Object.keys(definition).filter((name) => !FIELDS.some((spec) => spec.name === name));

/** `saved` is one of a job's `triggers`, unless this is a new one. */
export function triggerEditor(saved, usualZone) {
  const key = ++serial;
  const draft = new Draft(openingTexts(saved));
  const values = draft.typed;
  const shownOptions = () => OPTIONS.filter(({ only }) => only?.includes(values.kind) ?? true);
  const shown = () => [KINDS.find(({ name }) => name === values.kind), ZONE, ...shownOptions()];
  const startsOpen = shownOptions().some(({ name }) => values[name] && name !== "dialect");
  const isChanged = () => [KIND, ...shown()].some(({ name }) => draft.isChanged(name));
  const countFields = (cron = "") => cron.trim().split(/\s+/).length;
  let preview = saved;
  let timer;
  let latest = 0;
  let isDialectChosen = false;

  /** What was typed for another kind is left out, but is still there on switching back. */
  function read(path = "") {
    const trigger = { ...saved?.definition };
    for (const { name } of FIELDS) if (!locate(name)) delete trigger[name];
    // A date shows the time on the zone's clock, so it is read again when the zone changes.
    const isNew = ({ name, isDate }) =>
      draft.isChanged(name) || (isDate && draft.isChanged("zone"));
    const specs = shown().filter(isNew);
    for (const spec of specs) {
      trigger[spec.name] = draft.read(spec, path);
      if (trigger[spec.name] === null) delete trigger[spec.name];
    }
    // The API refuses this too, but can't name the field.
    if (/^["'`]?-["'`]?$/.test(values[values.kind].normalize("NFKC").trim())) {
      const why = "a job doesn't keep a trigger that `-` disables; pause the job, or remove this";
      throw new Mistake(path + values.kind, why);
    }
    // The API reads a date that has no zone in UTC, whatever the nodes' zone is.
    if (specs.some(({ name, isDate }) => isDate && trigger[name])) trigger.zone ??= usualZone;
    // Sent though blank, or a rate with a first delay would quietly become a one-shot.
    return { [values.kind]: "", ...trigger };
  }

  function locate(name) {
    const label = shown().find((spec) => spec.name === name)?.label;
    return label && { texts: values, name, label };
  }

  async function look() {
    // A preview would count from now, and show a time for a one-shot that has fired.
    if (saved && !isChanged()) return saved;
    return values[values.kind].trim() && send("POST", "preview", {}, read());
  }

  function changed() {
    const turn = ++latest;
    clearTimeout(timer);
    timer = setTimeout(async () => {
      const answer = await look().catch((error) => ({ error }));
      if (turn !== latest) return;
      preview = answer;
      redraw();
    }, TYPING_PAUSE);
    redraw();
  }

  /**
   * The server names a dialect for every expression, which needn't fit a new one. Only Quartz is
   * carried over, since six fields would otherwise be read as Spring, with other weekdays.
   */
  function typed() {
    const { dialect } = draft.opened;
    const fits = dialect === "quartz" && [6, 7].includes(countFields(values.cron));
    if (!isDialectChosen) values.dialect = fits || !draft.isChanged("cron") ? dialect : "";
    changed();
  }

  function optionChanged(name) {
    isDialectChosen ||= name === "dialect";
    changed();
  }

  /** Takes up someone else's version of this trigger, and returns their changes. */
  function rebase(theirs, label) {
    const [texts, before] = [openingTexts(theirs), saved];
    let changes;
    if (
      isChanged() &&
      texts.kind !== values.kind &&
      !isSame(before.definition, theirs.definition)
    ) {
      // The fields of two kinds can't be merged.
      draft.opened = texts;
      changes = [
        { label, text: `they changed it (${theirs.description}), and the form has yours` },
      ];
    } else {
      const specs = [KIND, ...new Map(FIELDS.map((spec) => [spec.name, spec])).values()];
      changes = draft
        .rebase(texts, specs)
        .map((own) => ({ ...own, label: `${label}, ${own.label}` }));
      for (const name of new Set([...keptKeys(before), ...keptKeys(theirs)])) {
        if (name !== "id" && !isSame(before.definition[name], theirs.definition[name]))
          changes.push({ label, text: `they changed its ${name}` });
      }
    }
    saved = theirs;
    typed();
    return changes;
  }

  /** Whether one of a job's `triggers` is what this one would be stored as. */
  function isLike(other) {
    const alike = ({ definition, zone }) => ({ ...definition, id: null, zone });
    return Boolean(preview?.definition) && isSame(alike(preview), alike(other));
  }

  function result() {
    if (!preview) return h("p.muted", "The next times appear here as you type.");
    if (preview.error) {
      const label = locate(preview.error.field)?.label;
      return h("p.error", label ? `${label}: ${reason(preview.error)}` : preview.error.message);
    }
    return h("h3", preview.description);
  }

  function draw(number, remove) {
    const [main] = shown();
    const kept = keptKeys(saved).filter((name) => name !== "id");
    const attributes = {
      class: "code",
      required: true,
      "aria-invalid": Boolean(preview?.error) && (preview.error.field ?? main.name) === main.name,
      "aria-describedby": `preview-${key}`,
    };
    return h(
      "fieldset.trigger-editor",
      { key },
      h("legend.unseen", `Trigger ${number}`),
      h(
        "div",
        h(
          "div.fields",
          field(values, KIND, changed),
          field(values, { ...main, attributes }, typed),
          field(values, { ...ZONE, usual: usualZone }, changed),
        ),
        h(
          "details",
          { open: startsOpen },
          h("summary", "More options"),
          h(
            "div.fields",
            shownOptions().map((spec) => field(values, spec, () => optionChanged(spec.name))),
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

  return { id: () => saved?.id, read, draw, locate, isChanged, rebase, isLike };
}
