// How a job and its unfinished runs stand. A job's state is "running" whether its run is at work,
// waits for another attempt or has lost its node, so every view tells those apart here.

import { h } from "../dom.js";
import { now } from "../time.js";
import { when } from "./widgets.js";

/**
 * @typedef {object} ActiveRun
 * @property {"running" | "retrying" | "snoozed" | "node_lost" | "waiting"} state
 * @property {number} attempt The one under way or, while it is retrying, the next.
 * @property {string | null} node
 * @property {string | null} started_at
 * @property {string | null} last_error
 * @property {string | null} next_attempt_at
 * @property {boolean} is_cancelling
 *
 * @typedef {object} Job
 * @property {string} state
 * @property {boolean} is_paused
 * @property {boolean} is_failing
 * @property {string | null} last_error
 * @property {string | null} late_since
 * @property {boolean} is_overdue
 * @property {ActiveRun | null} active_run
 */

/**
 * For when no node is live. A workflow's run belongs to no node, so the API still calls it running.
 *
 * @param {(ActiveRun | null)[]} runs
 */
export function markAsWaiting(runs) {
  for (const run of runs) if (run?.state === "running") run.state = "waiting";
}

/**
 * @param {ActiveRun} run
 * @returns {string} The kind of its badge.
 */
export const runKind = (run) =>
  run.is_cancelling && run.state === "running" ? "cancelling" : run.state;

/**
 * @param {ActiveRun | null} [run]
 * @returns {boolean}
 */
export const isBetweenAttempts = (run) => run?.state === "retrying" || run?.state === "snoozed";

/**
 * @param {Job} job
 * @returns {string[]} The kinds of its badges, starting with the one that stands for its state.
 */
export function jobKinds(job) {
  const { state, is_paused: isPaused, active_run: run, late_since: lateSince } = job;
  const active = run && runKind(run);
  const kinds = [state === "running" && active ? active : state, isPaused && "paused", active];
  return [...new Set([...kinds, lateSince && "late", job.is_overdue && "overdue"])].filter(Boolean);
}

/**
 * @param {Job} job
 * @returns {string | null} The latest error that no success has followed.
 */
export const currentError = (job) =>
  job.active_run?.last_error ?? (job.is_failing ? job.last_error : null);

/**
 * @param {ActiveRun} run
 * @param {boolean} isPaused
 * @returns {unknown} When its next attempt comes, in words that follow "next try".
 */
export function nextTry({ next_attempt_at: at }, isPaused) {
  if (isPaused) return "once resumed";
  if (!at) return "as soon as possible";
  return Date.parse(at) < now() - 1000 ? ["due ", when(at)] : when(at);
}

/**
 * @param {ActiveRun} run
 * @param {{ isPaused?: boolean, attempts?: number }} [job] `attempts` is how many a run may make.
 * @returns {unknown[]} Its attempt, its node and what comes next, as phrases.
 */
export function progress(run, { isPaused = false, attempts = 0 } = {}) {
  // An attempt that recovers a lost run comes on top of the retries.
  const attempt = (number) =>
    attempts > 1 && number <= attempts ? `attempt ${number} of ${attempts}` : `attempt ${number}`;
  const where = run.node ? ` on ${run.node}` : "";
  if (run.state === "node_lost")
    return [`${attempt(run.attempt)} was${where || " lost"}`, "waits for a node to recover it"];
  if (run.state === "waiting") return ["waits for a node"];
  if (run.state === "running") return [attempt(run.attempt) + where];
  if (run.state === "snoozed") return [`snoozed${where}`, ["next try ", nextTry(run, isPaused)]];
  return [
    run.last_error ? `${attempt(run.attempt - 1)} failed${where}` : `was cut off${where}`,
    ["next try ", nextTry(run, isPaused)],
  ];
}

/**
 * @param {unknown[]} phrases Those that are false are left out.
 * @returns {unknown} One muted line of them.
 */
export const notesLine = (phrases) =>
  h(
    "span.muted",
    phrases.filter(Boolean).map((phrase, index) => [index > 0 && " · ", phrase]),
  );
