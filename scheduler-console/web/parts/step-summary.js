// How a step stands, in the few words that fit in its box.

import { duration, now, span } from "../time.js";
import { runKind } from "./active-run.js";

/**
 * @typedef {Record<string, any>} Step One of `steps` in `api/workflow-run` or, with no `state`, in
 *   `api/job`.
 * @typedef {{ total: number, active: number, succeeded: number, failed: number }} Counts
 */

const LONGEST_NOTE = 17;

/**
 * @param {Step} step
 * @returns {object | null} Its run, if that makes attempts. Any other kind's is always "waiting".
 */
export const attemptOf = (step) => (step.kind === "handler" ? step.active_run : null);

/**
 * @param {Step} step
 * @returns {string | undefined} The kind of its badge.
 */
export const kindOf = (step) =>
  step.outcome?.kind ?? (attemptOf(step) ? runKind(step.active_run) : step.state);

/**
 * @param {Step} step Or an item.
 * @returns {string | null} So far, if it hasn't ended.
 */
export function took({ started_at: started, ended_at: ended, active_run: run }) {
  if (run?.state === "node_lost") return null;
  return started && duration((ended ? new Date(ended) : now()) - new Date(started));
}

/**
 * @param {string} name
 * @returns {string}
 */
export function shorten(name) {
  const letters = [...name];
  // Names that are made in a loop differ at their ends.
  return letters.length > LONGEST_NOTE
    ? [...letters.slice(0, 10), "…", ...letters.slice(-6)].join("")
    : name;
}

/**
 * @param {Counts} counts
 * @param {string} noun
 * @returns {string}
 */
function tally({ total, succeeded, failed }, noun) {
  const done = `${succeeded.toLocaleString()}/${total.toLocaleString()} ${noun}`;
  return failed ? `${done} · ${failed.toLocaleString()} failed` : done;
}

/**
 * @param {Step} step
 * @returns {string} What it does, or how far it has got. Empty if it just runs its handler.
 */
export function caption(step) {
  const { items, waits_until: until } = step;
  const millis = until && Date.parse(until) - now();
  // With no live node, nothing ends a wait whose time is up.
  const left = until && (millis > 0 ? `${span(millis)} left` : "time is up");
  switch (step.kind) {
    case "for_each":
      return items ? tally(items, "items") : `For each of ${shorten(step.for_each)}`;
    case "broadcast":
      return items ? tally(items, "nodes") : "On every node";
    case "job":
      return `Job ${shorten(step.job)}`;
    case "sleep":
      return `Sleep · ${left ?? duration(step.sleep_ms)}`;
    case "signal":
      return left ? `Signal · ${left}` : "Signal";
    default:
      return "";
  }
}

/**
 * @param {Step} step
 * @returns {string} As wide as its caption can get, so that boxes don't move as counts and times do.
 */
export function widestCaption(step) {
  if (step.kind === "sleep" || step.kind === "signal") return "Signal · 00m 00s left";
  const most = step.items?.total;
  return caption({ ...step, items: step.items && { total: most, succeeded: most, failed: most } });
}
