// The list of runs that are waiting or running.

import { get } from "../api.js";
import { h } from "../dom.js";
import { cancelAllButton } from "../parts/bulk.js";
import { noLiveNodeNotice } from "../parts/health.js";
import { loadCluster, pendingTable } from "../parts/pending.js";
import { handlerAndGroupFilters, kindFilter, textFilter } from "../parts/run-filters.js";
import { runsHeading } from "../parts/runs-heading.js";
import { count, empty, pager } from "../parts/widgets.js";
import { href } from "../route.js";

/** @import { Cluster, PendingRun } from "../parts/pending.js" */
/** @typedef {Record<string, string | undefined>} Params */

const STATES = ["waiting", "running", "retrying", "snoozed", "node_lost"];

/**
 * @param {PendingRun[]} runs
 * @param {Cluster} cluster
 * @param {Params} params
 * @returns {unknown}
 */
function results(runs, cluster, { job, handler, group, state, after }) {
  if (runs.length) return pendingTable(runs, cluster);
  if (after) return empty("No more runs", "Earlier pages may still have some.");
  return job || handler || group || state
    ? empty("No run matches", h("a", { href: href("pending") }, "Clear the filters"))
    : empty("No run is waiting or running", "A job's run is listed here once it is due.");
}

/**
 * @param {Params} params
 * @returns {Params} Those that pick runs.
 */
const conditions = ({ job, handler, group, state }) => ({ job, handler, group, state });

/**
 * @param {Params} params
 * @param {boolean} hasRuns
 * @returns {unknown}
 */
const filters = (params, hasRuns) =>
  h(
    "div.filters",
    { role: "search" },
    textFilter(params, "job", {
      id: "search",
      "aria-label": "Id of a job or an enqueued run",
      "aria-keyshortcuts": "/",
      placeholder: "Exact id  ( / )",
    }),
    kindFilter(params, "state", STATES),
    handlerAndGroupFilters(params),
    hasRuns && cancelAllButton(conditions),
  );

/** @returns {object} A view, as `screen.js` describes. */
export function pending() {
  const pages = pager("Previous", "Next");
  return {
    title: "Waiting and running",
    section: "runs",
    placeholder: {},

    /** @param {Params} params */
    async load(params) {
      const page = await get("pending-runs", { ...conditions(params), after: params.after });
      return { ...page, cluster: await loadCluster(page.runs) };
    },

    /**
     * @param {{ runs?: PendingRun[], next?: string | null, cluster?: Cluster }} data
     * @param {Params} params
     */
    draw: ({ runs, next, cluster }, params) => [
      runsHeading("pending"),
      cluster?.hasNoNode && noLiveNodeNotice(),
      h(
        "section.card",
        { "aria-label": "Waiting and running" },
        filters(params, runs?.length > 0),
        h("p.unseen", { role: "status" }, runs && `${count(runs.length, "run")} on this page`),
        runs ? [results(runs, cluster, params), pages(next)] : h("p.loading", "Loading…"),
      ),
    ],
  };
}
