import { get } from "../api.js";
import { h } from "../dom.js";
import { hasNoLiveNode, noLiveNodeNotice } from "../parts/health.js";
import { errorsOnly, history, loadHistory } from "../parts/history.js";
import { runsHeading } from "../parts/runs-heading.js";
import { earlierError } from "../parts/status.js";
import { card, jobLink, pager } from "../parts/widgets.js";

const MOST_FAILING = 10;

/** An empty list alone would say that all is well. */
const stillFailing = (jobs) =>
  h(
    "div.dropped",
    h("p.muted", "These jobs are failing, though the history has no failed run of theirs."),
    jobs.map((job) => [jobLink(job.id), earlierError("Last error", job.last_error)]),
  );

export function runs() {
  const pages = pager("Newer", "Older");
  return {
    title: "Runs",
    section: "runs",

    async load({ errors, after }) {
      const page = await loadHistory({ errors, after });
      const isEmpty = !after && !page.runs.length;
      const failing = isEmpty && (await get("jobs", { failing: true, limit: MOST_FAILING })).jobs;
      return { page, failing, hasNoNode: await hasNoLiveNode() };
    },

    draw: ({ page, failing, hasNoNode }, params) => [
      runsHeading("runs"),
      hasNoNode && noLiveNodeNotice(),
      card(
        "Latest first",
        errorsOnly(params),
        failing.length ? stillFailing(failing) : history(page.runs, params, { showsJob: true }),
        pages(page.next),
      ),
    ],
  };
}
