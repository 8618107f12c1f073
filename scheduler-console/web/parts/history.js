// A page of runs that have ended.

import { get } from "../api.js";
import { h } from "../dom.js";
import { notes, rowToRestore } from "../history-entry.js";
import { href, setParams } from "../route.js";
import { refresh } from "../screen.js";
import { dateTime, duration } from "../time.js";
import { badge, earlierError, isError, message } from "./status.js";
import { empty, facts, jobLink, json, parentLink, runLink, table, toggle, when } from "./widgets.js";

const DROPPED_OUTPUT = "It was too large to keep in the history.";

// A workflow's run has a record for each time that it was retried.
const keyOf = (run) => `${run.run_id} ${run.ended_at}`;

/** If newer runs have pushed the one that Back returns to off the first page, this follows it. */
export async function loadHistory(query) {
  const [wanted, own] = [rowToRestore(), notes()];
  const page = await get("runs", query);
  if (query.after || own !== notes()) return page;
  if (wanted && own.firstPage && !page.runs.some((run) => keyOf(run) === wanted)) {
    setParams({ after: own.firstPage });
    refresh();
  } else own.firstPage = page.start;
  return page;
}

export const errorsOnly = (params) =>
  toggle("Errors only", Boolean(params.errors), (checked) => {
    setParams({ errors: checked, after: null });
    refresh();
  });

export const graphLink = (run) =>
  h("a", { href: href("workflow", { id: run.run_id }) }, "View graph");

export const outputOf = (run) =>
  run.output != null ? json(run.output) : run.is_output_dropped && DROPPED_OUTPUT;

function more(run) {
  return h(
    "details",
    h("summary", run.attempts > 1 ? `Details (${run.attempts} attempts)` : "Details"),
    facts([
      ["Run", h("a", { href: href("run", { id: run.run_id }) }, h("code", run.run_id))],
      run.nested_in ? ["Parent", parentLink(run)] : ["Trigger", run.trigger_id ?? "On request"],
      ["Due", dateTime(run.scheduled_at)],
      [
        "Started",
        run.started_at &&
          `${dateTime(run.started_at)}, ${duration(run.lateness_ms)} after it was due`,
      ],
      ["Node", run.node],
      ["Output", outputOf(run)],
    ]),
  );
}

export function history(runs, params, { showsJob } = {}) {
  if (!runs.length) {
    const what = params.errors ? "that failed, panicked or timed out" : "that have ended";
    const title = `No ${params.errors ? "errors" : "runs"} in the history`;
    return empty(title, `Runs ${what} are listed here for as long as they are kept.`);
  }
  const row = (run) => ({
    key: keyOf(run),
    cells: [
      ...(showsJob ? [jobLink(run.job_id)] : []),
      badge(run.outcome.kind),
      [when(run.ended_at), h("p.muted.nowrap", dateTime(run.ended_at))],
      run.started_at ? duration(run.duration_ms) : "–",
      [
        message(run.outcome),
        !isError(run.outcome) && earlierError("Last failed attempt", run.last_error),
        h("div.more", more(run), runLink(run), run.is_workflow && graphLink(run)),
      ],
    ],
  });
  const columns = [...(showsJob ? ["Job"] : []), "Outcome", "Ended", "Took", "Result"];
  return h("div.history", table("Runs", columns, runs.map(row)));
}
