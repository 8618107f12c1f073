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
 * @property {string | (() => string)} action The label of the button that sends it.
 * @property {() => Promise<import("./run-request.js").Toast | null>} submit Null keeps the
 *   dialog open, for a next step.
 * @property {(fault: Fault, isOpen: boolean) => string} explain Once the dialog is closed, the
 *   words go in a toast, and have to say what they are about.
 */

/**
 * A double click would agree to a form's next step unread.
 * @param {MouseEvent} event
 */
function ignoreSecondClick(event) {
  if (event.detail > 1) event.preventDefault();
}

/**
 * @param {Form} form
 * @returns {() => void} Draws it again.
 */
export function openForm({ title, about, fields, action, submit, explain }) {
  const dialog = document.getElementById("dialog");
  const label = () => (typeof action === "function" ? action() : action);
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
      const result = await submit();
      if (!result) {
        isSending = false;
        if (isOpen()) show();
        return;
      }
      toast(...result);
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
          h("button.solid", { "aria-disabled": isSending, onclick: ignoreSecondClick }, label()),
        ),
      ),
    );
  }

  // Or an earlier form's elements would be used again, with what was typed in them.
  draw(dialog, null);
  show();
  dialog.showModal();
  return () => show();
}
