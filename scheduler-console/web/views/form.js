// Making or editing a dynamic job.

import { get, mayChange, send, session } from "../api.js";
import { h } from "../dom.js";
import { parse, stringify } from "../json.js";
import { field, tidy } from "../parts/fields.js";
import { toast } from "../parts/notices.js";
import { POLICIES } from "../parts/policies.js";
import { icon } from "../parts/status.js";
import { triggerEditor } from "../parts/trigger-editor.js";
import { card, empty, heading } from "../parts/widgets.js";
import { href } from "../route.js";
import { redraw } from "../screen.js";

const ZONES = [...new Set(["UTC", ...Intl.supportedValuesOf("timeZone")])];

const dataText = (job) => (job?.data == null ? "" : stringify(job.data, 2));

function readData(text) {
  try {
    return text.trim() ? parse(text) : null;
  } catch (error) {
    throw new Error(`The data is not JSON: ${error.message}`);
  }
}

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

  async function save({ old, basics, triggers, policies }) {
    // A run may have saved data since the form was opened.
    const isDataAsItWas = old && basics.data === dataText(old);
    const data = isDataAsItWas ? (await get("job", { id })).data : readData(basics.data);
    const job = {
      ...basics,
      data,
      triggers: triggers.map((own) => own.read()),
      policies: tidy(policies, POLICIES),
    };
    const saved = await (old ? send("PUT", "job", { id }, job) : send("POST", "jobs", {}, job));
    toast(`${old ? "Saved" : "Created"} ${saved.id}.`);
    location.hash = href("job", { id: saved.id });
  }

  async function submit(event, model) {
    event.preventDefault();
    if (isSaving) return;
    [fault, isSaving] = [null, true];
    redraw();
    await save(model).catch((error) => (fault = error.message));
    isSaving = false;
    redraw();
    if (fault) document.querySelector(".faults")?.scrollIntoView({ block: "nearest" });
  }

  function about({ old, basics, handlers }) {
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
    );
  }

  function schedule({ triggers }) {
    function add() {
      triggers.push(triggerEditor());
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
        specs.map((spec) => field(policies, spec)),
      );
    const others = POLICIES.filter(({ isMain }) => !isMain);
    const open = others.some(({ name }) => old?.policies[name] != null);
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
      const handlers = [...new Set([old?.handler, ...session.info.handlers].filter(Boolean))];
      // There seem to be none while the store is down. This then fails, and is tried again.
      if (!handlers.length) await get("nodes");
      const definitions = old ? old.triggers.map((own) => own.definition) : [undefined];
      return {
        old,
        handlers,
        basics: { id, handler: handlers[0], group: old?.group, data: dataText(old) },
        triggers: old?.why_not_editable ? [] : definitions.map(triggerEditor),
        policies: { ...old?.policies },
      };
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
          h("div.faults", { role: "alert" }, fault && h("p.error", fault)),
          h(
            "div.actions",
            h("button.solid", { "aria-disabled": isSaving }, id ? "Save changes" : "Create job"),
            h("a.button", { href: id ? href("job", { id }) : href("jobs") }, "Cancel"),
          ),
        ),
      ],
  };
}
