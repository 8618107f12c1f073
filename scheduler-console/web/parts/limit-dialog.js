// The dialog that changes a limit.

import { isUncertain, send } from "../api.js";
import { h } from "../dom.js";
import { Draft, reason, textsOf } from "./draft.js";
import { field } from "./fields.js";
import { openForm } from "./form-dialog.js";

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
 * @param {import("./form-dialog.js").Fault} problem
 * @returns {string}
 */
function explain(problem) {
  if (isUncertain(problem)) return `The limit may have been changed, but ${problem.message}.`;
  const spec = FIELDS.find(({ name }) => name === problem.field);
  return spec ? `${spec.label}: ${reason(problem)}` : problem.message;
}

/** @param {Limit} limit */
export function askForLimit(limit) {
  const draft = new Draft(textsOf(limit, FIELDS));
  openForm({
    title: ["Change ", h("bdi", limit.name)],
    about: "This applies at once, on every node. 0 holds every run that hasn't started.",
    fields: () =>
      h(
        "div.fields",
        FIELDS.map((spec) => field(draft.typed, spec)),
      ),
    action: "Save",
    async submit() {
      await send("PUT", "limit", {}, body(limit, draft));
      return [`Changed ${limit.name}.`];
    },
    explain,
  });
}
