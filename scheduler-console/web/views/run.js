// Any one run, whether it is waiting, running or has ended.

import { get } from "../api.js";
import { h } from "../dom.js";
import { cancelButton } from "../parts/actions.js";
import { runKind } from "../parts/active-run.js";
import { noLiveNodeNotice } from "../parts/health.js";
import { outputOf } from "../parts/history.js";
import { attemptLine, loadCluster, waitsFor } from "../parts/pending.js";
import { signalButton } from "../parts/signal-dialog.js";
import { badge, earlierError, isError, message } from "../parts/status.js";
import { card, facts, heading, jobName, moment, parentLink } from "../parts/widgets.js";
import { href } from "../route.js";
import { duration } from "../time.js";

/** @import { Cluster, PendingRun } from "../parts/pending.js" */
/** @typedef {Record<string, any>} Run A run as `api/run` gives it. */
/** @typedef {[name: string, value: unknown][]} Facts */

/**
 * @param {PendingRun} run
 * @param {Cluster} cluster
 * @returns {Facts}
 */
const progress = (run, cluster) => [
  ["Handler", run.handler],
  ["Waits for", waitsFor(run, cluster)],
  ["Progress", attemptLine(run)],
];

/**
 * @param {Run["ended"]} run
 * @returns {Facts}
 */
const ending = (run) => [
  ["Started", run.started_at ? moment(run.started_at) : "Never"],
  ["Ended", moment(run.ended_at)],
  ["Took", run.started_at && duration(run.duration_ms)],
  ["Attempts", run.attempts > 0 && run.attempts],
  ["Node", run.node],
  ["Output", outputOf(run)],
];

/**
 * @param {Run} run
 * @returns {unknown} A link to its steps or, for a step, to its workflow's.
 */
function stepsLink({ run_id: own, workflow_run_id: parent, is_workflow: isWorkflow }) {
  const id = isWorkflow ? own : parent;
  return id && h("a.button", { href: href("workflow", { id }) }, "View graph");
}

/**
 * @param {{ id?: string }} params
 * @returns {object} A view, as `screen.js` describes.
 */
export function run({ id }) {
  return {
    title: "Run",
    section: "runs",

    async load() {
      const own = await get("run", { id });
      return { own, cluster: own.pending && (await loadCluster([own.pending])) };
    },

    /** @param {{ own: Run, cluster: Cluster | null }} data */
    draw({ own, cluster }) {
      const { pending, ended } = own;
      const part = own.item_index == null ? "Step " : `Item ${own.item_index} of step `;
      return [
        heading(
          [own.step ? [part, h("bdi", own.step), " of "] : "A run of ", jobName(own)],
          [badge(pending ? runKind(pending) : ended.outcome.kind), h("code.tag", own.run_id)],
          pending?.waits_for === "signal" && signalButton(own.workflow_run_id, own.step),
          stepsLink(own),
          pending && cancelButton(pending),
        ),
        cluster?.hasNoNode && noLiveNodeNotice(),
        h(
          "div.faults",
          message(ended?.outcome),
          !isError(ended?.outcome) &&
            earlierError("Last failed attempt", (pending ?? ended).last_error),
        ),
        card(
          "Details",
          null,
          facts([
            ["Started by", parentLink(own)],
            ["Trigger", own.trigger_id],
            ["Scheduled for", moment(own.scheduled_at)],
            ...(pending ? progress(pending, cluster) : ending(ended)),
          ]),
        ),
      ];
    },
  };
}
