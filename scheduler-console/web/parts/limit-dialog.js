// The dialog that changes a limit.

import { isUncertain, send } from "../api.js";
import { draw, h } from "../dom.js";
import { refresh } from "../screen.js";
import { Draft, reason, textsOf } from "./draft.js";
import { field } from "./fields.js";
import { toast } from "./notices.js";

/**
 * @typedef {object} Limit
 * @property {string} name
 * @property {number} [concurrency]
 * @property {number} [rate]
 * @property {string} [period]
 * @property {boolean} [per_node]
 * @property {number} running
 * @property {number} waiting
 */

/** @type {(import("./draft.js").Spec & Record<string, unknown>)[]} */
const FIELDS = [
  { name: "concurrency", label: "Runs at once", usual: "No limit", isCount: true },
  { name: "rate", label: "Starts", usual: "No limit", isCount: true },
  { name: "period", label: "In any", isDuration: true },
];

/**
 * @param {Limit} limit
 * @param {Draft} draft
 * @returns {Record<string, unknown>} The body of the request.
 */
function body({ name, per_node: perNode = false }, draft) {
  const [concurrency, rate, period] = FIELDS.map((spec) => draft.read(spec, ""));
  return { name, concurrency, per_node: perNode, ...(rate !== null && { rate, period }) };
}

/**
 * @param {Error & { status?: number, field?: string }} problem
 * @returns {string}
 */
function explain(problem) {
  if (isUncertain(problem)) return `The limit may have been changed, but ${problem.message}.`;
  const spec = FIELDS.find(({ name }) => name === problem.field);
  return spec ? `${spec.label}: ${reason(problem)}` : problem.message;
}

/** @param {Limit} limit */
export function askForLimit(limit) {
  const dialog = document.getElementById("dialog");
  const draft = new Draft(textsOf(limit, FIELDS));
  let [isOpen, isSending] = [true, false];

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (isSending) return;
    isSending = true;
    show();
    try {
      await send("PUT", "limit", {}, body(limit, draft));
      toast(`Changed ${limit.name}.`);
      if (isOpen) dialog.close();
      refresh();
    } catch (problem) {
      isSending = false;
      if (isOpen) show(explain(problem));
      else toast(explain(problem), "bad");
    }
  }

  /** @param {string} [fault] */
  function show(fault) {
    const about = "This applies at once, on every node. 0 holds every run that hasn't started.";
    draw(
      dialog,
      h(
        "form.dialog-form",
        { key: `limit ${limit.name}`, onsubmit },
        h("h2", { id: "dialog-title" }, "Change ", h("bdi", limit.name)),
        h("p", { id: "dialog-text" }, about),
        h(
          "div.fields",
          FIELDS.map((spec) => field(draft.typed, spec)),
        ),
        h("div", { role: "alert" }, fault && h("p.error", fault)),
        h(
          "div.actions",
          h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
          h("button.solid", { "aria-disabled": isSending }, "Save"),
        ),
      ),
    );
  }

  // The element is shared, so it may hold an earlier form's text, or later another question.
  draw(dialog, null);
  show();
  dialog.onclose = () => (isOpen = false);
  dialog.showModal();
}
