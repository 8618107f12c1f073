// Stands in for a job's page where an id has runs and no job. The history links every run by its
// id, and can't tell an enqueued run from that of a job.

import { get } from "../api.js";
import { history, loadHistory } from "./history.js";
import { loadCluster, pendingTable } from "./pending.js";
import { card, heading } from "./widgets.js";

/** @import { Cluster, PendingRun } from "./pending.js" */

/**
 * @typedef {object} Jobless
 * @property {PendingRun[]} pending
 * @property {{ runs: object[], next: string | null }} ended
 * @property {Cluster} cluster
 */

/**
 * @param {string} id
 * @param {string} [after] Where the page of the history starts.
 * @returns {Promise<Jobless | null>} Null if no run has the id.
 */
export async function loadJobless(id, after) {
  // The API would take a blank id for no filter.
  if (!id.trim()) return null;
  const pending = (await get("pending-runs", { job: id })).runs;
  const ended = await loadHistory({ job: id, after });
  if (!pending.length && !ended.runs.length) return null;
  return { pending, ended, cluster: await loadCluster(pending) };
}

/**
 * @param {string} id
 * @param {Jobless} jobless
 * @param {(next: string | null) => unknown} pages
 * @returns {unknown[]}
 */
export const drawJobless = (id, { pending, ended, cluster }, pages) => [
  heading(id, "There is no job with this id. Its runs were enqueued, or their job was removed."),
  pending.length > 0 && card("Waiting and running", null, pendingTable(pending, cluster)),
  ended.runs.length > 0 && card("History", null, history(ended.runs, {}), pages(ended.next)),
];
