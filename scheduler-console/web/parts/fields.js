// Form fields, each of which edits one key of an object and leaves its other keys alone.

import { h } from "../dom.js";
import { options } from "./widgets.js";

/** What is typed is kept as it is, and `tidy` makes it fit to send. */
export function field(object, spec, changed) {
  const { name, label, choices, usual, hint, isCount, tag = "input", attributes } = spec;
  function oninput(event) {
    object[name] = event.target.value;
    changed?.();
  }
  const own = { name, value: String(object[name] ?? ""), oninput, ...attributes };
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
  return h("label.field", { key: name }, h("span", label), control, hint && h("small", hint));
}

/** A copy without the fields that were left blank, and with counts as numbers. */
export function tidy(object, specs) {
  const copy = { ...object };
  for (const { name, isCount } of specs) {
    if (typeof copy[name] !== "string") continue;
    const text = copy[name].trim();
    if (!text) delete copy[name];
    else copy[name] = isCount && /^\d+$/.test(text) ? Number(text) : text;
  }
  return copy;
}
