// The list of runs that are waiting or running.

import { get, session } from "../api.js";
import { h } from "../dom.js";
import { noLiveNodeNotice } from "../parts/health.js";
import { loadCluster, pendingTable } from "../parts/pending.js";
import { runsHeading } from "../parts/runs-heading.js";
import { look } from "../parts/status.js";
import { count, empty, options, pager } from "../parts/widgets.js";
import { href, setParams } from "../route.js";
import { refresh } from "../screen.js";

/** @import { Cluster, PendingRun } from "../parts/pending.js" */
/** @typedef {Record<string, string | undefined>} Params */

const STATES = ["waiting", "running", "retrying", "snoozed", "node_lost"];
const TYPING_PAUSE = 150;

/**
 * @param {PendingRun[]} runs
 * @param {Cluster} cluster
 * @param {Params} params
 * @returns {unknown}
 */
function results(runs, cluster, { job, handler, state, after }) {
  if (runs.length) return pendingTable(runs, cluster);
  if (after) return empty("No more runs", "Earlier pages may still have some.");
  return job || handler || state
    ? empty("No run matches", h("a", { href: href("pending") }, "Clear the filters"))
    : empty("No run is waiting or running", "A job's run is listed here once it is due.");
}

/** @returns {object} A view, as `screen.js` describes. */
export function pending() {
  const pages = pager("Previous", "Next");
  /** @type {number | undefined} */
  let timer;

  /**
   * @param {Params} changes
   * @param {number} [delay]
   */
  function filter(changes, delay = 0) {
    setParams({ ...changes, after: null });
    clearTimeout(timer);
    timer = setTimeout(refresh, delay);
  }

  /** @param {Params} params */
  function filters(params) {
    /**
     * @param {string} name
     * @param {string[][]} pairs
     */
    const select = (name, pairs) =>
      h(
        "select",
        {
          // A new element, so that its value is set again once its option has come.
          key: `${name} ${pairs.length}`,
          "aria-label": name,
          value: params[name] ?? "",
          onchange: (event) => filter({ [name]: event.target.value }),
        },
        options([["", `Any ${name}`], ...pairs]),
      );
    const handlers = new Set([...(session.info?.handlers ?? []), params.handler].filter(Boolean));
    return h(
      "div.filters",
      { role: "search" },
      h("input", {
        id: "search",
        type: "search",
        autocomplete: "off",
        "aria-label": "Id of a job or an enqueued run",
        "aria-keyshortcuts": "/",
        placeholder: "Exact id  ( / )",
        value: params.job ?? "",
        oninput: (event) => filter({ job: event.target.value }, TYPING_PAUSE),
      }),
      select(
        "state",
        STATES.map((state) => [state, look(state).label]),
      ),
      handlers.size > 0 &&
        select(
          "handler",
          [...handlers].map((name) => [name, name]),
        ),
    );
  }

  return {
    title: "Waiting and running",
    section: "runs",
    placeholder: {},

    /** @param {Params} params */
    async load({ job, handler, state, after }) {
      const page = await get("pending-runs", { job, handler, state, after });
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
        filters(params),
        h("p.unseen", { role: "status" }, runs && `${count(runs.length, "run")} on this page`),
        runs ? [results(runs, cluster, params), pages(next)] : h("p.loading", "Loading…"),
      ),
    ],
  };
}
