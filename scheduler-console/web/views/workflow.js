// One run of a workflow.

import { get } from "../api.js";
import { h } from "../dom.js";
import { cancelButton, retryButton } from "../parts/actions.js";
import { runKind } from "../parts/active-run.js";
import { graph } from "../parts/graph.js";
import { hasNoLiveNode, noLiveNodeNotice } from "../parts/health.js";
import { badge, message } from "../parts/status.js";
import { card, count, heading, jobName } from "../parts/widgets.js";
import { dateTime, duration, now } from "../time.js";

/** A run that hasn't ended is running only while one of its steps is. */
function kindOf({ outcome, steps }, hasNoNode) {
  if (outcome) return outcome.kind;
  const active = steps.flatMap(({ active_run: run }) => (run ? [runKind(run)] : []));
  return active.includes("running")
    ? "running"
    : (active[0] ?? (hasNoNode ? "waiting" : "running"));
}

export function workflow({ id }) {
  const drawGraph = graph();
  return {
    title: "Workflow run",
    section: "runs",
    load: async () => ({
      run: await get("workflow-run", { id }),
      hasNoNode: await hasNoLiveNode(),
    }),

    draw({ run, hasNoNode }) {
      const length = duration(
        (run.ended_at ? new Date(run.ended_at) : now()) - new Date(run.started_at),
      );
      const ended = run.steps.filter((step) => step.outcome).length;
      return [
        heading(
          ["A run of ", jobName(run)],
          [
            badge(kindOf(run, hasNoNode)),
            h(
              "span",
              `Started ${dateTime(run.started_at)} · ${run.outcome ? "took" : "going for"} ${length}`,
            ),
            h("code.tag", run.run_id),
          ],
          run.outcome ? run.outcome.kind !== "succeeded" && retryButton(run) : cancelButton(run),
        ),
        hasNoNode && noLiveNodeNotice(),
        h("div.faults", message(run.outcome)),
        card(
          "Steps",
          h("span.muted", `${ended} of ${count(run.steps.length, "step")} ended`),
          drawGraph(run),
        ),
      ];
    },
  };
}
