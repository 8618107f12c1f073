// A dialog whose form makes one request. It stays open on a refusal, and may be closed before the
// answer comes.

import { draw, h } from "../dom.js";
import { refresh } from "../screen.js";
import { toast } from "./notices.js";

/**
 * @typedef {Error & { status?: number, kind?: string, field?: string }} Fault
 *
 * @typedef {object} Form
 * @property {unknown} title
 * @property {string} about
 * @property {(isRefused: boolean) => unknown} fields
 * @property {string} action The label of the button that sends it.
 * @property {() => Promise<import("./run-request.js").Toast>} submit
 * @property {(fault: Fault, isOpen: boolean) => string} explain Once the dialog is closed, the
 *   words go in a toast, and have to say what they are about.
 */

/** @param {Form} form */
export function openForm({ title, about, fields, action, submit, explain }) {
  const dialog = document.getElementById("dialog");
  let isSending = false;

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (isSending) return;
    const element = event.currentTarget;
    // The dialog is shared, so by the time of the answer it may be asking something else.
    const isOpen = () => dialog.open && element.isConnected;
    isSending = true;
    show();
    try {
      toast(...(await submit()));
      if (isOpen()) dialog.close();
      refresh();
    } catch (fault) {
      isSending = false;
      if (!isOpen()) return toast(explain(fault, false), "bad");
      show(explain(fault, true));
      dialog.querySelector("[aria-invalid=true]")?.focus();
    }
  }

  /** @param {string} [why] */
  function show(why) {
    draw(
      dialog,
      h(
        "form.dialog-form",
        { onsubmit },
        h("h2", { id: "dialog-title" }, title),
        h("p", { id: "dialog-text" }, about),
        fields(Boolean(why)),
        h("div", { role: "alert" }, why && h("p.error", why)),
        h(
          "div.actions",
          h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
          h("button.solid", { "aria-disabled": isSending }, action),
        ),
      ),
    );
  }

  // Or an earlier form's elements would be used again, with what was typed in them.
  draw(dialog, null);
  show();
  dialog.showModal();
}
