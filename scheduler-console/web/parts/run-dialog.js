// The dialog that takes data for one run.

import { draw, h } from "../dom.js";
import { refresh } from "../screen.js";
import { field } from "./fields.js";
import { readData } from "./job-draft.js";
import { toast } from "./notices.js";
import { requestRun } from "./run-request.js";

/**
 * What was last typed for each job, so that closing the dialog loses nothing.
 * @type {Map<string, { data: string }>}
 */
const typed = new Map();

/** @param {string} id The job's. */
export function askForData(id) {
  const dialog = document.getElementById("dialog");
  const texts = typed.get(id) ?? { data: "" };
  typed.set(id, texts);
  let [isOpen, isAsking] = [true, false];

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (isAsking) return;
    isAsking = true;
    show();
    try {
      toast(...(await requestRun(id, readData(texts.data))));
      if (isOpen) dialog.close();
      refresh();
    } catch (error) {
      isAsking = false;
      if (!isOpen) return toast(`Run failed: ${error.message}`, "bad");
      show(error.message);
      dialog.querySelector("textarea").focus();
    }
  }

  /** @param {string} [fault] */
  function show(fault) {
    const attributes = { class: "code", rows: 6, "aria-invalid": Boolean(fault) };
    const about = "This JSON is for one run. An object is merged over the job's data, key by key.";
    const spec = { name: "data", label: "Data for this run", tag: "textarea", attributes };
    draw(
      dialog,
      h(
        "form.dialog-form",
        { key: id, onsubmit },
        h("h2", { id: "dialog-title" }, `Run ${id} with data`),
        h("p", { id: "dialog-text" }, about),
        field(texts, { ...spec, usual: '{"customer": 42}' }),
        h("div", { role: "alert" }, fault && h("p.error", fault)),
        h(
          "div.actions",
          h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
          h("button.solid", { "aria-disabled": isAsking }, "Run"),
        ),
      ),
    );
  }

  show();
  // The element is shared, so once this is closed it may be showing another question.
  dialog.onclose = () => (isOpen = false);
  dialog.showModal();
}
