// Asks for a run, and finds out what can truly be said of it.

import { get, isUncertain, send } from "../api.js";

/** A node takes a moment to claim a stored run, so the page looks a few times. */
const [LOOKS, PAUSE] = [5, 300];

/** @typedef {[text: string, tone?: string]} Toast */

/** @returns {Record<string, string>} Headers that let the browser repeat a request harmlessly. */
export const withIdempotencyKey = () => ({
  // `randomUUID` would need HTTPS.
  "idempotency-key": crypto.getRandomValues(new Uint32Array(4)).join("-"),
});

/**
 * @param {string} id The job's.
 * @param {unknown} [data]
 * @returns {Promise<Toast>} It rejects only if no run was made.
 */
export async function requestRun(id, data) {
  const headers = withIdempotencyKey();
  let requested;
  try {
    requested = await send("POST", "job/run", { id }, data == null ? undefined : { data }, headers);
  } catch (problem) {
    if (!isUncertain(problem)) throw problem;
    const advice = "Look at its runs before you ask again.";
    return [`A run of ${id} may have started, but ${problem.message}. ${advice}`, "warn"];
  }
  return describeRun(id, requested, `Started ${id}.`);
}

/**
 * @param {string} id The job's.
 * @param {{ run_id: string, queued: boolean }} requested
 * @param {string} started What to say once the run is seen to have started.
 * @returns {Promise<Toast>}
 */
export async function describeRun(id, { run_id: runId, queued }, started) {
  const isIt = (run) => run.run_id === runId;
  try {
    for (let looks = 1; looks <= LOOKS; looks++) {
      const job = await get("job", { id });
      if (job.running.some(isIt)) return [started];
      if (job.waiting.some(isIt)) {
        const { has_store: hasStore, nodes } = await get("nodes");
        if (hasStore && !nodes.length) {
          return [`No node is live, so the run of ${id} waits for one.`, "warn"];
        } else if (job.state === "orphaned") {
          return [`No live node can run ${id}, so the run waits for one that can.`, "warn"];
        } else if (queued) return [`A run of ${id} is waiting its turn.`];
        else if (looks === LOOKS) return [`A run of ${id} is waiting to start.`];
      } else if ((await get("runs", { job: id })).runs.find(isIt)?.started_at) return [started];
      await new Promise((resolve) => setTimeout(resolve, PAUSE));
    }
  } catch {
    // The request went through, whatever became of these looks.
  }
  return [`Asked for a run of ${id}.`];
}
