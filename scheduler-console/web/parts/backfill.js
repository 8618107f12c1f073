// The dialog that runs a job's past slots again, and the notice of a backfill that is under way.

import { get, isUncertain, mayChange, send } from "../api.js";
import { h } from "../dom.js";
import { dateTime, viewerZone } from "../time.js";
import { button } from "./actions.js";
import { field } from "./fields.js";
import { openForm } from "./form-dialog.js";
import { withIdempotencyKey } from "./run-request.js";
import { icon } from "./status.js";
import { count } from "./widgets.js";

/**
 * @typedef {Record<string, any>} Job A job as `api/job` gives it.
 * @typedef {{ from: string, to: string, slots: string[] }} Preview
 */

const MOST_LISTED = 100;
const FIELDS = [
  { name: "from", label: "From", hint: "As in 2030-01-31 09:00, or 3d for three days ago" },
  { name: "to", label: "Up to", usual: "Now", hint: "A slot at this very time is left out" },
];

/**
 * @param {Preview} preview
 * @returns {unknown}
 */
function slotList({ slots }) {
  if (!slots.length) return h("p", "The job has no slot in this range.");
  const [first, rest] = [slots.slice(0, MOST_LISTED), slots.slice(MOST_LISTED)];
  return [
    h("p", h("strong", `${count(slots.length, "slot")} will run, in this order:`)),
    h(
      "ul.slots",
      { tabindex: 0, "aria-label": "Slots" },
      first.map((at) => h("li", dateTime(at))),
      rest.length > 0 &&
        h("li", `and ${rest.length.toLocaleString()} more, up to ${dateTime(rest.at(-1))}`),
    ),
  ];
}

/** @param {Job} job */
function askForBackfill({ id, is_paused: isPaused }) {
  const texts = { from: "", to: "" };
  /**
   * Set only while it is of what the fields hold. Its key makes it safe to send again.
   * @type {(Preview & { headers: Record<string, string> }) | null}
   */
  let preview = null;

  async function loadPreview() {
    const asked = { ...texts };
    const answer = await get("job/backfill", { id, ...asked, zone: viewerZone });
    const isCurrent = asked.from === texts.from && asked.to === texts.to;
    if (isCurrent) preview = { ...answer, headers: withIdempotencyKey() };
    return null;
  }

  /** @returns {Promise<import("./run-request.js").Toast>} */
  async function start() {
    const { from, to, headers } = preview;
    const { run_ids: runs } = await send("POST", "job/backfill", { id, from, to }, null, headers);
    const queued = `Queued ${count(runs.length, "run")} of ${id}.`;
    return isPaused ? [`${queued} They wait until it is resumed.`, "warn"] : [queued];
  }

  function forgetPreview() {
    preview = null;
    redrawForm();
  }

  const hasSlots = () => preview?.slots.length > 0;
  const redrawForm = openForm({
    title: ["Backfill ", h("bdi", id)],
    about: `The job runs once for each of its slots in the range, whether or not that ran before. Times are in ${viewerZone}.`,
    fields: () => [
      FIELDS.map((spec) => field(texts, spec, forgetPreview)),
      h("div", { role: "status" }, preview && slotList(preview)),
    ],
    action: () => (hasSlots() ? `Run ${count(preview.slots.length, "slot")}` : "Show the slots"),
    submit: () => (hasSlots() ? start() : loadPreview()),
    explain: (fault) =>
      hasSlots() && isUncertain(fault)
        ? `The backfill may have begun, but ${fault.message}. Look at the job's runs before you ask again.`
        : `Nothing was queued: ${fault.message.replaceAll("`", "")}`,
  });
}

/**
 * @param {Job} job
 * @returns {unknown} Nothing unless it has a trigger whose past slots are known.
 */
export function backfillButton(job) {
  const hasPastSlots = job.triggers.some(({ definition: own }) => own.cron || own.at || own.anchor);
  const labels = { "aria-label": `Backfill ${job.id}`, "aria-haspopup": "dialog" };
  const onclick = () => askForBackfill(job);
  return mayChange() && hasPastSlots && h("button.small", { ...labels, onclick }, "Backfill");
}

/**
 * @param {Job} job
 * @returns {unknown} Nothing unless a backfill has runs left.
 */
export function backfillNotice({ id, backfill_runs: left }) {
  if (!left) return null;
  const question = {
    title: "Cancel this backfill?",
    text: `It has ${count(left, "run")} to go. What has already been done stays done, and the job's schedule goes on.`,
    yes: "Cancel backfill",
    no: "Let it run",
  };
  const look = { key: "cancel", label: "Cancel", subject: `the backfill of ${id}`, question };
  const cancel = button({ ...look, style: "danger small" }, async () => {
    const { cancelled } = await send("POST", "job/backfill/cancel", { id });
    return [`Cancelled ${count(cancelled, "run")}.`];
  });
  const text = `A backfill has ${count(left, "run")} to go.`;
  return h("ul.notices.backfill", h("li.notice.busy", icon("clock"), h("p", text), cancel));
}
