// What the two lists of runs have above them.

import { mayChange } from "../api.js";
import { h } from "../dom.js";
import { href } from "../route.js";
import { icon } from "./status.js";
import { heading } from "./widgets.js";

const LISTS = { pending: "Waiting and running", runs: "Ended" };

/**
 * @param {keyof typeof LISTS} shown
 * @returns {unknown}
 */
export function runsHeading(shown) {
  const links = Object.entries(LISTS).map(([name, label]) =>
    h("a", { href: href(name), "aria-current": name === shown }, label),
  );
  return heading(
    "Runs",
    null,
    h("nav.segments", { "aria-label": "Which runs" }, links),
    mayChange() && h("a.button.solid", { href: href("enqueue") }, icon("plus"), "Enqueue"),
  );
}
