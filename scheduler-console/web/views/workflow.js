// One run of a workflow.

import { get } from "../api.js";
import { h } from "../dom.js";
import { cancelButton, retryButton } from "../parts/actions.js";
import { graph } from "../parts/graph.js";
import { hasNoLiveNode, noLiveNodeNotice } from "../parts/health.js";
import { badge, message } from "../parts/status.js";
import { kindOf as stepKind } from "../parts/step-summary.js";
import { card, count, heading, jobName, parentLink } from "../parts/widgets.js";
import { dateTime, duration, now } from "../time.js";

/** A run that hasn't ended is running only while one of its steps is. */
function kindOf({ outcome, steps }, hasNoNode) {
  if (outcome) return outcome.kind;
  // A step with children counts as running even while no node is there to run them.
  const active = steps
    .filter((step) => step.active_run && !(hasNoNode && step.waits_for === "children"))
    .map(stepKind);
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
            parentLink(run),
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
