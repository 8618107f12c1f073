// The limits, with their runs that are going and waiting.

import { get, mayChange } from "../api.js";
import { h } from "../dom.js";
import { askForLimit } from "../parts/limit-dialog.js";
import { empty, heading, table } from "../parts/widgets.js";

/** @import { Limit } from "../parts/limit-dialog.js" */

/**
 * @param {Limit} limit
 * @returns {{ key: string, cells: unknown[] }}
 */
function row(limit) {
  const { name, concurrency, rate, period, running, waiting } = limit;
  const unbounded = h("span.muted", "No limit");
  const change = { "aria-label": `Change ${name}`, onclick: () => askForLimit(limit) };
  return {
    key: name,
    cells: [
      [
        h("strong", h("bdi", name)),
        (concurrency === 0 || rate === 0) && h("p.muted", "It holds every run."),
      ],
      concurrency?.toLocaleString() ?? unbounded,
      rate == null ? unbounded : `${rate.toLocaleString()} in ${period}`,
      limit.per_node ? "On each node" : "Over all nodes",
      running.toLocaleString(),
      waiting.toLocaleString(),
      ...(mayChange() ? [h("button.small", change, "Change")] : []),
    ],
  };
}

/**
 * @param {Limit[]} list
 * @returns {unknown}
 */
function results(list) {
  const advice = "A program declares one with the builder's limit method, and jobs then name it.";
  if (!list.length) return empty("No limit is declared", advice);
  const columns = ["Limit", "At once", "Starts", "Counted", "Running", "Waiting"];
  return table("Limits", [...columns, ...(mayChange() ? ["Actions"] : [])], list.map(row));
}

/** @returns {object} A view, as `screen.js` describes. */
export const limits = () => ({
  title: "Limits",
  section: "limits",
  load: () => get("limits"),

  /** @param {{ limits: Limit[] }} data */
  draw: (data) => [
    heading("Limits", "A limit applies to each of its keys. The counts are over all keys."),
    h("section.card", { "aria-label": "Limits" }, results(data.limits)),
  ],
});
