// A page of runs that have ended.

import { h } from "../dom.js";
import { href, setParams } from "../route.js";
import { refresh } from "../screen.js";
import { dateTime, duration } from "../time.js";
import { badge, message } from "./status.js";
import { empty, facts, jobLink, json, table, toggle, when } from "./widgets.js";

export const errorsOnly = (params) =>
  toggle("Errors only", Boolean(params.errors), (checked) => {
    setParams({ errors: checked, after: null });
    refresh();
  });

export const graphLink = (run) =>
  h("a", { href: href("workflow", { id: run.run_id }) }, "View graph");

function more(run) {
  return h(
    "details",
    h("summary", run.attempts > 1 ? `Details (${run.attempts} attempts)` : "Details"),
    facts([
      ["Run", h("code", run.run_id)],
      ["Trigger", run.trigger_id ?? "On request"],
      ["Due", dateTime(run.scheduled_at)],
      [
        "Started",
        run.started_at &&
          `${dateTime(run.started_at)}, ${duration(run.lateness_ms)} after it was due`,
      ],
      ["Node", run.node],
      ["Output", run.output != null && json(run.output)],
    ]),
  );
}

export function history(runs, params, { showsJob, isWorkflow }) {
  if (!runs.length) {
    const what = params.errors ? "that failed, panicked or timed out" : "that have ended";
    return empty(params.errors ? "No errors" : "No runs", `Runs ${what} are listed here.`);
  }
  const row = (run) => ({
    // A workflow's run has a record for each time that it was retried.
    key: `${run.run_id} ${run.ended_at}`,
    cells: [
      ...(showsJob ? [jobLink(run.job_id)] : []),
      badge(run.outcome.kind),
      [when(run.ended_at), h("p.muted.nowrap", dateTime(run.ended_at))],
      run.started_at ? duration(run.duration_ms) : "–",
      [
        message(run.outcome),
        h("div.more", more(run), run.started_at && isWorkflow && graphLink(run)),
      ],
    ],
  });
  const columns = [...(showsJob ? ["Job"] : []), "Outcome", "Ended", "Took", "Result"];
  return h("div.history", table("Runs", columns, runs.map(row)));
}
