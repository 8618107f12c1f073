// Form fields, each of which edits one key of an object and leaves its other keys alone.

import { h } from "../dom.js";
import { redraw } from "../screen.js";
import { options } from "./widgets.js";

/** The field that the last save was refused for, until it is typed in. */
let mistake = null;

/** Takes `{ texts, name, why }`, where `texts` is the object that the field edits, or null. */
export function markMistake(next) {
  mistake = next;
}

/** What is typed is kept as it is, and a `Draft` makes it fit to send. */
export function field(object, spec, changed) {
  const { name, label, choices, usual, isCount, isDuration, tag = "input", attributes } = spec;
  const hint = spec.hint ?? (isDuration && "As in 30s, 5m or 2h");
  const why = mistake?.texts === object && mistake.name === name && mistake.why;
  function oninput(event) {
    if (why) mistake = null;
    object[name] = event.target.value;
    changed?.();
    // At the next tick instead, the note's going would move a button just as it is aimed at.
    if (why) redraw();
  }
  const own = { name, value: String(object[name] ?? ""), oninput, ...attributes };
  if (why) own["aria-invalid"] = true;
  const typing = {
    placeholder: usual,
    inputmode: isCount && "numeric",
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
  };
  const control = choices
    ? h(
        "select",
        { ...own, onchange: oninput },
        options([...(usual ? [["", usual]] : []), ...Object.entries(choices)]),
      )
    : h(tag, { ...typing, ...own });
  const note = why ? h("small.mistake", why) : hint && h("small", hint);
  return h("label.field", { key: name }, h("span", label), control, note);
}
