// Telling the viewer what happened, and asking before what can't be undone.

import { draw, h } from "../dom.js";
import { icon } from "./status.js";

const LIFE = { good: 5000, warn: 12_000, bad: 12_000 };
let toasts = [];
let serial = 0;

function setToasts(next) {
  toasts = next;
  draw(document.getElementById("toasts"), toasts);
}

export function toast(text, tone = "good") {
  const shape = tone === "good" ? "check" : "warning";
  const own = h("p.toast", { key: ++serial, class: tone }, icon(shape), h("span", text));
  setToasts([...toasts.slice(-2), own]);
  setTimeout(() => setToasts(toasts.filter((other) => other !== own)), LIFE[tone]);
}

/** Resolves to whether the viewer agreed. The harmless button comes first, and so has the focus. */
export function confirm({ title, text, yes, no }) {
  const dialog = document.getElementById("dialog");
  draw(dialog, [
    h("h2", { id: "dialog-title" }, title),
    h("p", { id: "dialog-text" }, text),
    h(
      "div.actions",
      h("button", { onclick: () => dialog.close() }, no),
      h("button.danger.solid", { onclick: () => dialog.close("yes") }, yes),
    ),
  ]);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}
