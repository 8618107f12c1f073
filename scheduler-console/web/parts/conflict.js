// Tells someone who tried to save that the job is no longer as they opened it.

import { h } from "../dom.js";

/** @import { Change } from "./draft.js" */

/**
 * @param {string} title
 * @param {...unknown} content
 * @returns {object}
 */
const notice = (title, ...content) =>
  h("section.conflict", { role: "alert", tabindex: -1 }, h("h2", title), content);

/**
 * @param {Change} change
 * @returns {object}
 */
function item({ label, text, theirs, mine }) {
  const value = (own) => h("code", own);
  return h(
    "li",
    h("strong", label, ": "),
    text ?? (theirs ? ["they set ", value(theirs)] : "they cleared it"),
    mine !== undefined && [", and the form has ", mine ? ["your ", value(mine)] : "it blank"],
    ".",
  );
}

/**
 * @param {Change[]} changes
 * @param {() => void} discard
 * @returns {object}
 */
export const changedNotice = (changes, discard) =>
  notice(
    "Someone else has changed this job",
    h("p", "Your changes aren't saved yet. The form now has both theirs and yours."),
    h("ul", changes.map(item)),
    h("p", "Save again to store what the form shows."),
    h("button", { type: "button", onclick: discard }, "Discard my changes"),
  );

/** @returns {object} */
export const removedNotice = () =>
  notice(
    "This job has been removed",
    h("p", "Your changes aren't saved. The form still has them, and can create the job again."),
  );
