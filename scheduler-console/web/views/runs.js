import { get } from "../api.js";
import { h } from "../dom.js";
import { retryAllButton } from "../parts/bulk.js";
import { hasNoLiveNode, noLiveNodeNotice } from "../parts/health.js";
import { errorsOnly, history, loadHistory } from "../parts/history.js";
import { historyFilters, historyQuery, isFiltered } from "../parts/history-filters.js";
import { runsHeading } from "../parts/runs-heading.js";
import { earlierError } from "../parts/status.js";
import { card, empty, jobLink, pager } from "../parts/widgets.js";
import { href } from "../route.js";

const MOST_FAILING = 10;

/** An empty list alone would say that all is well. */
const stillFailing = (jobs) =>
  h(
    "div.dropped",
    h("p.muted", "These jobs are failing, though the history has no failed run of theirs."),
    jobs.map((job) => [jobLink(job.id), earlierError("Last error", job.last_error)]),
  );

/** A time that is half typed is refused, and that mustn't take its field away. */
function keepRefusal(problem) {
  if (!problem.field) throw problem;
  return { runs: [], refusal: problem.message.replaceAll("`", "") };
}

function results({ runs: list, refusal }, params) {
  if (refusal) return h("p.error", refusal);
  return list.length || !isFiltered(params)
    ? history(list, params, { showsJob: true })
    : empty("No run matches", h("a", { href: href("runs") }, "Clear the filters"));
}

const tools = ({ runs: list }, params) =>
  h(
    "div.actions",
    !params.outcome && errorsOnly(params),
    list.length > 0 && params.outcome !== "succeeded" && retryAllButton(historyQuery),
  );

export function runs() {
  const pages = pager("Newer", "Older");
  return {
    title: "Runs",
    section: "runs",

    async load(params) {
      const { after } = params;
      const page = await loadHistory({ ...historyQuery(params), after }).catch(keepRefusal);
      const isEmpty = !after && !page.runs.length && !isFiltered(params);
      const failing = isEmpty && (await get("jobs", { failing: true, limit: MOST_FAILING })).jobs;
      return { page, failing, hasNoNode: await hasNoLiveNode() };
    },

    draw: ({ page, failing, hasNoNode }, params) => [
      runsHeading("runs"),
      hasNoNode && noLiveNodeNotice(),
      card(
        "Latest first",
        tools(page, params),
        historyFilters(params),
        failing.length ? stillFailing(failing) : results(page, params),
        pages(page.next),
      ),
    ],
  };
}
