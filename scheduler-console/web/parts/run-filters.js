// The controls above a list of runs. Each edits one setting in the address.

import { session } from "../api.js";
import { h } from "../dom.js";
import { setParams } from "../route.js";
import { refresh } from "../screen.js";
import { look } from "./status.js";
import { options } from "./widgets.js";

/** @typedef {Record<string, string | undefined>} Params */

const TYPING_PAUSE = 150;
/** @type {number | undefined} */
let timer;

/**
 * @param {Params} changes
 * @param {number} [delay]
 */
export function setFilters(changes, delay = 0) {
  setParams({ ...changes, after: null });
  clearTimeout(timer);
  timer = setTimeout(refresh, delay);
}

/**
 * @param {Params} params
 * @param {string} name
 * @param {Record<string, unknown>} attributes
 * @returns {unknown}
 */
export const textFilter = (params, name, attributes) =>
  h("input", {
    key: name,
    name,
    type: "search",
    autocomplete: "off",
    autocapitalize: "off",
    "aria-label": name,
    value: params[name] ?? "",
    oninput: (event) => setFilters({ [name]: event.target.value }, TYPING_PAUSE),
    ...attributes,
  });

/**
 * @param {Params} params
 * @param {string} name
 * @param {string[][]} pairs Each value with its label.
 * @returns {unknown}
 */
const choiceFilter = (params, name, pairs) =>
  h(
    "select",
    {
      // A new element, so that its value is set again once its option has come.
      key: `${name} ${pairs.length}`,
      "aria-label": name,
      value: params[name] ?? "",
      onchange: (event) => setFilters({ [name]: event.target.value }),
    },
    options([["", `Any ${name}`], ...pairs]),
  );

/**
 * @param {Params} params
 * @param {string} name
 * @param {string[]} kinds States or outcomes.
 * @returns {unknown}
 */
export function kindFilter(params, name, kinds) {
  const pairs = kinds.map((kind) => [kind, look(kind).label]);
  return choiceFilter(params, name, pairs);
}

/**
 * @param {Params} params
 * @returns {unknown[]} The filters that both lists have.
 */
export function handlerAndGroupFilters(params) {
  const handlers = new Set([...(session.info?.handlers ?? []), params.handler].filter(Boolean));
  const pairs = [...handlers].map((name) => [name, name]);
  return [
    handlers.size > 0 && choiceFilter(params, "handler", pairs),
    textFilter(params, "group", { placeholder: "Any group" }),
  ];
}
