// A run's attempts, and how far the latest to report has got.

import { h } from "../dom.js";
import { badge, look, message } from "./status.js";
import { card, when } from "./widgets.js";

/**
 * @typedef {object} Attempt
 * @property {number} number
 * @property {string | null} node
 * @property {{ kind: string, message: string | null } | null} outcome
 * @property {string | null} ended_at
 *
 * @typedef {{ done: number, total: number, attempt: number }} Progress
 */

/**
 * @param {Progress} progress
 * @param {string} kind That of the run's badge.
 * @param {number} latest The number of the run's latest attempt.
 * @returns {unknown}
 */
export function progressBar(progress, kind, latest) {
  const [done, total] = [Number(progress.done), Number(progress.total)];
  const whose = progress.attempt === latest ? "" : `, in attempt ${progress.attempt}`;
  if (!total) return h("p.progress", `${done.toLocaleString()} done${whose}`);
  const percent = Math.floor((100 * done) / total);
  const range = { role: "progressbar", "aria-label": "Progress", "aria-valuenow": percent };
  return h(
    "div.progress",
    { class: look(kind).tone },
    h("div.track", range, h("div", { style: { width: `${percent}%` } })),
    h("span", `${done.toLocaleString()} of ${total.toLocaleString()} (${percent}%)${whose}`),
  );
}

/**
 * @param {Attempt[]} attempts
 * @param {string} kind That of the run's badge, which an attempt that hasn't ended shares.
 * @returns {unknown}
 */
export function attemptsCard(attempts, kind) {
  /** @param {Attempt} attempt */
  const item = ({ number, node, outcome, ended_at: endedAt }) =>
    h(
      "li",
      h(
        "div",
        h(
          "p.line",
          h("strong", `Attempt ${number}`),
          badge(outcome?.kind ?? kind),
          node && h("span", "on ", h("bdi", node)),
          endedAt && h("span.muted", "ended ", when(endedAt)),
        ),
        message(outcome),
      ),
    );
  return card(
    "Attempts",
    null,
    attempts.length
      ? h("ul.list.attempts", attempts.map(item).reverse())
      : h("p.muted", "No attempt has been made."),
  );
}
