// The filters of the whole history, and the query that they stand for.

import { h } from "../dom.js";
import { viewerZone } from "../time.js";
import { handlerAndGroupFilters, kindFilter, textFilter } from "./run-filters.js";

/** @import { Params } from "./run-filters.js" */

const OUTCOMES = ["succeeded", "failed", "panicked", "timed_out", "cancelled", "skipped"];
const CONDITIONS = ["job", "handler", "group", "outcome", "since", "until"];

/**
 * @param {Params} params
 * @returns {boolean} Whether any filter but "Errors only" is set.
 */
export const isFiltered = (params) => CONDITIONS.some((name) => params[name]);

/**
 * @param {Params} params
 * @returns {Params} A time with no offset is the viewer's.
 */
export const historyQuery = (params) => ({
  ...Object.fromEntries(CONDITIONS.map((name) => [name, params[name]])),
  // The API would add the errors to the outcome, where a viewer expects a filter to narrow.
  errors: !params.outcome && params.errors,
  zone: (params.since || params.until) && viewerZone,
});

/**
 * @param {Params} params
 * @returns {unknown}
 */
export const historyFilters = (params) =>
  h(
    "div.filters",
    { role: "search" },
    textFilter(params, "job", {
      "aria-label": "Id of a job or an enqueued run",
      placeholder: "Exact id",
    }),
    kindFilter(params, "outcome", OUTCOMES),
    handlerAndGroupFilters(params),
    h("label.bound", "Since", textFilter(params, "since", { placeholder: "3h ago" })),
    h("label.bound", "Until", textFilter(params, "until", { placeholder: "2030-01-31 09:00" })),
  );
