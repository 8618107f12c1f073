// Runs that haven't ended: what each waits for, and a table of them.

import { get, mayChange } from "../api.js";
import { h } from "../dom.js";
import { href } from "../route.js";
import { dateTime, now } from "../time.js";
import { cancelButton } from "./actions.js";
import { isBetweenAttempts, markAsWaiting, runKind } from "./active-run.js";
import { badge, earlierError } from "./status.js";
import { table, when } from "./widgets.js";

/**
 * @typedef {import("./active-run.js").ActiveRun & Identity} PendingRun
 *
 * @typedef {object} Identity
 * @property {string} run_id
 * @property {string} job_id
 * @property {string} scheduled_at
 * @property {string | null} handler
 * @property {string | null} step
 * @property {number | null} item_index
 * @property {string | null} waits_for
 * @property {string | null} limit
 * @property {string | null} limit_key
 *
 * @typedef {object} Cluster
 * @property {boolean} hasNoNode
 * @property {Set<string> | null} handlers Those of the live nodes. Null with no store.
 */

/**
 * Finds out who could take the runs, and marks those that only seem to be running.
 *
 * @param {PendingRun[]} runs
 * @returns {Promise<Cluster>}
 */
export async function loadCluster(runs) {
  const { has_store: hasStore, nodes } = await get("nodes");
  const hasNoNode = hasStore && nodes.length === 0;
  if (hasNoNode) markAsWaiting(runs);
  return { hasNoNode, handlers: hasStore ? new Set(nodes.flatMap((own) => own.handlers)) : null };
}

/**
 * @param {PendingRun} run
 * @param {Cluster} cluster
 * @returns {string}
 */
function capacity({ handler }, { hasNoNode, handlers }) {
  if (!handlers) return "Room to run";
  if (hasNoNode) return "A live node";
  if (!handler) return "A node with its code and room";
  return handlers.has(handler) ? "A node with room" : "A live node that has its handler";
}

/**
 * @param {PendingRun} run
 * @param {Cluster} cluster
 * @returns {unknown} Null while it is running.
 */
export function waitsFor(run, cluster) {
  const { waits_for: cause, next_attempt_at: at } = run;
  if (!cause) return run.state === "waiting" ? "A live node" : null;
  const words = {
    time: run.state === "retrying" ? "Its next try" : "Its time",
    job: "Another run of its job",
    resume: "The end of a pause",
    capacity: capacity(run, cluster),
    limit: [
      "The limit ",
      h("a.name", { href: href("limits") }, run.limit),
      run.limit_key && [" for ", h("bdi", run.limit_key)],
    ],
    signal: ["The signal ", h("bdi", run.step)],
    children: "The runs that it has started",
    recovery: "A node to recover it",
  };
  const verb = cause === "signal" ? "times out " : "due ";
  const isAhead = at && Date.parse(at) > now();
  return [
    h("p", words[cause] ?? "Its turn"),
    at && h("p.muted", verb, when(at), isAhead && ` · ${dateTime(at)}`),
  ];
}

/**
 * @param {PendingRun} run
 * @returns {unknown} Its attempt and node, once it has started.
 */
export function attemptLine({ state, attempt, node, started_at: startedAt }) {
  if (state === "waiting") return null;
  const text =
    isBetweenAttempts({ state })
      ? `attempt ${attempt} is next${node ? `; the last was on ${node}` : ""}`
      : `attempt ${attempt}${node ? ` on ${node}` : ""}`;
  const since = attempt > 1 ? " · first started " : " · started ";
  return h("p.muted", text, startedAt && [since, when(startedAt)]);
}

/**
 * @param {PendingRun[]} runs
 * @param {Cluster} cluster
 * @returns {unknown}
 */
export function pendingTable(runs, cluster) {
  /** @param {PendingRun} run */
  const row = (run) => ({
    key: run.run_id,
    cells: [
      [
        h("a.name", { href: href("run", { id: run.run_id }) }, run.job_id),
        run.step && h("p.muted", "step ", h("bdi", run.step)),
        run.item_index != null && h("p.muted", `item ${run.item_index}`),
        run.handler && h("p.muted", "handler ", h("bdi", run.handler)),
      ],
      [badge(runKind(run)), attemptLine(run), earlierError("Last error", run.last_error)],
      waitsFor(run, cluster) ?? "–",
      ...(mayChange() ? [cancelButton(run, "small")] : []),
    ],
  });
  const columns = ["Run", "State", "Waits for", ...(mayChange() ? ["Actions"] : [])];
  return h("div.pending-runs", table("Waiting and running runs", columns, runs.map(row)));
}
