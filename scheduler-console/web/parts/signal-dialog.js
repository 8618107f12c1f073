// The button and the dialog that send a workflow's run a signal.

import { isUncertain, mayChange, send } from "../api.js";
import { h } from "../dom.js";
import { parse } from "../json.js";
import { field } from "./fields.js";
import { openForm } from "./form-dialog.js";

/**
 * What was last typed for each signal, so that the very same value can be sent again.
 * @type {Map<string, { value: string }>}
 */
const typed = new Map();

/**
 * @param {string} text
 * @returns {unknown} Null if it is blank.
 */
function readValue(text) {
  try {
    return text.trim() ? parse(text) : null;
  } catch (error) {
    throw new Error(`the value is not JSON: ${error.message}`, { cause: error });
  }
}

/**
 * @param {import("./form-dialog.js").Fault} fault
 * @returns {string}
 */
const explain = (fault) =>
  isUncertain(fault)
    ? `The signal may have been sent, but ${fault.message}. It is safe to send the same value again.`
    : `This signal wasn't sent: ${fault.message}`;

/**
 * @param {string} id That of the workflow's run.
 * @param {string} name
 */
function askForSignal(id, name) {
  const texts = typed.get(`${id} ${name}`) ?? { value: "" };
  typed.set(`${id} ${name}`, texts);
  openForm({
    title: ["Send the signal ", h("bdi", name)],
    about:
      "The value becomes the step's output, and can't be changed afterwards. " +
      "If the step hasn't begun, the signal is kept for it.",
    fields: (isRefused) =>
      field(texts, {
        name: "value",
        label: "Value",
        tag: "textarea",
        hint: "JSON. Blank is null.",
        attributes: { class: "code", rows: 5, "aria-invalid": isRefused },
      }),
    action: "Send",
    async submit() {
      await send("POST", "run/signal", { id }, { name, value: readValue(texts.value) });
      return [`Sent the signal ${name}.`];
    },
    explain,
  });
}

/**
 * @param {string} id That of the workflow's run.
 * @param {string} name
 * @returns {unknown} Nothing in a read-only console.
 */
export function signalButton(id, name) {
  const labels = { "aria-label": `Send signal ${name}`, "aria-haspopup": "dialog" };
  const onclick = () => askForSignal(id, name);
  return mayChange() && h("button.solid", { key: "signal", ...labels, onclick }, "Send signal");
}
