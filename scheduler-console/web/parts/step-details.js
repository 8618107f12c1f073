// All that is known of the chosen step of a graph.

import { h } from "../dom.js";
import { href } from "../route.js";
import { duration } from "../time.js";
import { notesLine, progress } from "./active-run.js";
import { signalButton } from "./signal-dialog.js";
import { badge, earlierError, message } from "./status.js";
import { attemptOf, kindOf, took } from "./step-summary.js";
import { facts, jobLink, json, moment, runLink } from "./widgets.js";

/** @import { Counts, Step } from "./step-summary.js" */

/**
 * @param {Step} step
 * @returns {unknown} Nothing if it just runs its handler.
 */
function action(step) {
  switch (step.kind) {
    case "for_each": {
      const most = step.parallelism.toLocaleString();
      return ["Runs for each item of ", h("bdi", step.for_each), `, ${most} at once`];
    }
    case "broadcast":
      return "Runs on every live node";
    case "job":
      return ["Runs the job ", jobLink(step.job)];
    case "sleep":
      return `Sleeps for ${duration(step.sleep_ms)}`;
    case "signal":
      return ["Waits for the signal ", h("bdi", step.name)];
    default:
      return null;
  }
}

/**
 * @param {Counts} counts
 * @returns {string}
 */
function inWords({ total, active, succeeded, failed }) {
  const rest = total - active - succeeded - failed;
  const more = Object.entries({ failed, active, "not started": rest })
    .filter(([, number]) => number > 0)
    .map(([what, number]) => `${number.toLocaleString()} ${what}`);
  const done = `${succeeded.toLocaleString()} of ${total.toLocaleString()} succeeded`;
  return [done, ...more].join(" · ");
}

/**
 * @param {Step} step
 * @returns {unknown}
 */
const ending = ({ kind, outcome }) =>
  kind === "signal" && outcome?.kind === "timed_out"
    ? h("p.error", "No signal came before its timeout.")
    : message(outcome);

/**
 * @param {Step} step
 * @param {{ run_id?: string, outcome?: object }} run Or the job, if the step has no state.
 * @returns {unknown}
 */
export function stepDetails(step, run) {
  const { kind, nested_run_id: nested } = step;
  const attempt = attemptOf(step);
  const takesSignal = kind === "signal" && step.state && !step.outcome && !run.outcome;
  return h(
    "div.step-details",
    { role: "group", "aria-label": "The chosen step" },
    h("h3", step.name, step.state && badge(kindOf(step))),
    attempt && kindOf(step) !== "running" && h("p", notesLine(progress(attempt))),
    ending(step),
    earlierError("Last failed attempt", step.active_run?.last_error),
    facts([
      ["What it does", action(step)],
      [kind === "broadcast" ? "Copies" : "Items", step.items && inWords(step.items)],
      [kind === "sleep" ? "Wakes" : "Times out", step.waits_until && moment(step.waits_until)],
      ["Run", step.run_id && step.state !== "pending" && runLink(step, "Attempts and log")],
      ["Nested run", nested && h("a", { href: href("run", { id: nested }) }, h("code", nested))],
      ["Started", step.started_at && moment(step.started_at)],
      [step.ended_at ? "Took" : "Going for", took(step)],
      ["Attempts", ((kind === "handler" || kind === "job") && step.attempts) || null],
      ["Comes after", h("div.clipped", step.after.join(", ") || "Nothing")],
      ["Timeout", step.timeout_ms != null && !step.waits_until && duration(step.timeout_ms)],
      ["If it fails", step.allow_failure && "The run goes on"],
      ["Handler", step.handler],
      ["Node", step.node],
      ["Output", step.output != null && json(step.output)],
    ]),
    takesSignal && h("div.actions", signalButton(run.run_id, step.name)),
  );
}
