// Making or editing a dynamic job.

import { get, isUncertain, mayChange, nullIfMissing, send, session } from "../api.js";
import { h } from "../dom.js";
import { isSame } from "../json.js";
import { changedNotice, removedNotice } from "../parts/conflict.js";
import { Mistake, reason } from "../parts/draft.js";
import { field, markMistake } from "../parts/fields.js";
import { JobDraft } from "../parts/job-draft.js";
import { toast } from "../parts/notices.js";
import { POLICIES, policyTexts } from "../parts/policies.js";
import { icon } from "../parts/status.js";
import { triggerEditor } from "../parts/trigger-editor.js";
import { card, empty, heading, json, toggle } from "../parts/widgets.js";
import { href } from "../route.js";
import { redraw } from "../screen.js";

const ZONES = [...new Set(["UTC", ...Intl.supportedValuesOf("timeZone")])];

function refusal({ old, handlers }) {
  if (!mayChange()) return empty("This console is read-only", "Jobs can't be made or edited here.");
  if (old?.why_not_editable)
    return empty("This job can't be edited here", `It ${old.why_not_editable}.`);
  return (
    !handlers.length &&
    empty(
      "There is no handler to run",
      "A job that is made here runs a handler that the program has named.",
    )
  );
}

export function form({ id }) {
  const title = id ? `Edit ${id}` : "New job";
  let fault = null;
  let isSaving = false;
  /** What someone else has changed, once a save has been refused for it. */
  let theirChanges = null;
  let isRemoved = false;

  async function save(model) {
    const isNew = !model.old || isRemoved;
    const saved = await (isNew
      ? send("POST", "jobs", {}, model.whole())
      : send("PATCH", "job", { id }, model.patch(), { "if-match": `"${model.old.version}"` }));
    leave(isNew ? "Created" : "Saved", saved);
  }

  function leave(verb, saved) {
    theirChanges = null;
    toast(`${verb} ${saved.id}.`);
    location.hash = href("job", { id: saved.id });
  }

  async function refused(problem, model) {
    if (model.old && ["conflict", "not_found", "already_exists"].includes(problem.kind)) {
      const theirs = await get("job", { id }).catch(nullIfMissing);
      if (theirs?.why_not_editable) throw new Error(`it ${theirs.why_not_editable}`);
      [isRemoved, theirChanges] = [!theirs, theirs && model.rebase(theirs)];
      // The job is as the form has it, as after an earlier save whose answer was lost.
      if (theirs && isSame(model.patch(), { policies: {} })) leave("Saved", theirs);
    } else if (isUncertain(problem)) {
      fault = `The job may have been saved, but ${problem.message}. It is safe to try again.`;
    } else {
      const [place, why] = [model.locate(problem.field), reason(problem)];
      markMistake(place ? { ...place, why } : null);
      const namesField = !place || (problem instanceof Mistake && problem.field === "data");
      fault = namesField ? problem.message : `${place.label}: ${why}`;
    }
  }

  async function submit(event, model) {
    event.preventDefault();
    if (isSaving) return;
    [fault, isSaving] = [null, true];
    markMistake(null);
    redraw();
    await save(model)
      .catch((problem) => refused(problem, model).then(pointOut))
      .catch((error) => (fault = `Not saved, because the job has changed, and ${error.message}.`));
    isSaving = false;
    redraw();
  }

  /** Brings the cause of a refusal into view. */
  function pointOut() {
    redraw();
    const control = document.querySelector(".mistake")?.parentElement.control;
    control?.closest("details")?.setAttribute("open", "");
    const target = control ?? document.querySelector(fault ? ".faults" : ".conflict");
    target?.scrollIntoView({ block: control ? "center" : "nearest" });
    target?.focus({ preventScroll: true });
  }

  function notice(model) {
    function discard() {
      model.discard();
      [theirChanges, fault] = [null, null];
      redraw();
    }
    return isRemoved ? removedNotice() : theirChanges && changedNotice(theirChanges, discard);
  }

  function savedData(model) {
    const { old, discardsSavedData } = model;
    if (!old || isRemoved || isSame(old.data, old.given_data)) return null;
    return h(
      "div.saved-data",
      h("p.muted", "Runs have saved other data. It stays unless you change the data above."),
      h("details", h("summary", "Saved data"), json(old.data)),
      toggle("Discard the saved data", discardsSavedData, (is) => (model.discardsSavedData = is)),
    );
  }

  function about(model) {
    const [{ old, handlers }, basics] = [model, model.basics.typed];
    const choices = Object.fromEntries(handlers.map((name) => [name, name]));
    const hint = "JSON for the handler, if it takes any";
    return card(
      "Job",
      null,
      h(
        "div.fields",
        field(basics, {
          name: "id",
          label: "Id",
          attributes: { required: true, readonly: Boolean(old) },
        }),
        field(basics, { name: "handler", label: "Handler", choices }),
        field(basics, { name: "group", label: "Group", usual: "None" }),
      ),
      field(basics, {
        name: "data",
        label: "Data",
        tag: "textarea",
        hint,
        attributes: { class: "code", rows: 4 },
      }),
      savedData(model),
    );
  }

  function schedule({ triggers, zone }) {
    function add() {
      triggers.push(triggerEditor(undefined, zone));
      redraw();
      [...document.querySelectorAll("[name=kind]")].at(-1).focus();
    }
    const remove = (index) => () => {
      triggers.splice(index, 1);
      redraw();
    };
    return card(
      "Schedule",
      h("button.small", { type: "button", onclick: add }, icon("plus"), "Add trigger"),
      triggers.map((own, index) => own.draw(index + 1, remove(index))),
      !triggers.length && h("p.muted", "With no trigger, it runs on request only."),
      h(
        "datalist",
        { id: "zones" },
        ZONES.map((value) => h("option", { value })),
      ),
    );
  }

  function rules({ old, policies }) {
    const fields = (specs) =>
      h(
        "div.fields",
        specs.map((spec) => field(policies.typed, spec)),
      );
    const others = POLICIES.filter(({ isMain }) => !isMain);
    const open = others.some(({ name }) => old && policyTexts(old.policies)[name]);
    return card(
      "Policies",
      null,
      fields(POLICIES.filter(({ isMain }) => isMain)),
      h("details", { open }, h("summary", "More policies"), fields(others)),
    );
  }

  return {
    title,
    section: "jobs",
    loadsOnce: true,

    async load() {
      const old = id && (await get("job", { id }));
      // There seem to be none while the store is down or slow. This then fails, and is tried again.
      if (!session.info.handlers.length) session.info = await get("nodes").then(() => get("info"));
      const handlers = [...new Set([old?.handler, ...session.info.handlers].filter(Boolean))];
      return new JobDraft(old || undefined, handlers, session.info.zone);
    },

    draw: (model) =>
      refusal(model) || [
        heading(title),
        h(
          "form",
          { onsubmit: (event) => submit(event, model) },
          about(model),
          schedule(model),
          rules(model),
          notice(model),
          h("div.faults", { role: "alert" }, fault && h("p.error", fault)),
          h(
            "div.actions",
            h(
              "button.solid",
              // The second half of a double click would save over a conflict that nobody has read.
              { "aria-disabled": isSaving, onclick: (event) => event.detail < 2 },
              id && !isRemoved ? "Save changes" : "Create job",
            ),
            h("a.button", { href: id ? href("job", { id }) : href("jobs") }, "Cancel"),
          ),
        ),
      ],
  };
}
