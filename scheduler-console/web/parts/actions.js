// The buttons that change something. A read-only console gets none of them.

import { isUncertain, mayChange, send } from "../api.js";
import { h } from "../dom.js";
import { href } from "../route.js";
import { redraw, refresh } from "../screen.js";
import { confirm, toast } from "./notices.js";
import { askForData } from "./run-dialog.js";
import { describeRun, requestRun } from "./run-request.js";
import { icon } from "./status.js";

const busy = new Set();

function failure(label, problem) {
  if (!isUncertain(problem)) return [`${label} failed: ${problem.message}`, "bad"];
  return [`${label} may have gone through, but ${problem.message}.`, "warn"];
}

/** `act` resolves to a toast's text and tone, or to null if it did nothing. */
export function button({ key, label, subject, shape, style, question }, act) {
  const task = `${key} ${subject}`;
  async function onclick(event) {
    // A double click would run a job twice, or undo its own pause.
    if (busy.has(task) || event.detail > 1) return;
    if (question && !(await confirm(question))) return;
    busy.add(task);
    redraw();
    const result = await act().catch((problem) => failure(label, problem));
    if (result) toast(...result);
    await refresh();
    busy.delete(task);
    redraw();
  }
  // `disabled` would drop the focus.
  const state = { "aria-label": `${label} ${subject}`, "aria-disabled": busy.has(task) };
  return (
    mayChange() &&
    h("button", { key, class: style, onclick, ...state }, shape && icon(shape), label)
  );
}

/** A list has no room for the second button, which takes data. */
export function runButton({ id }, style) {
  const look = { key: "run", label: "Run now", subject: id, shape: "play", style };
  const withData = { key: "data", "aria-label": `Run with data ${id}`, "aria-haspopup": "dialog" };
  return [
    button(look, () => requestRun(id)),
    mayChange() &&
      style !== "small" &&
      h("button", { ...withData, onclick: () => askForData(id) }, "Run with data"),
  ];
}

export function pauseButton({ id, is_paused: isPaused, group }, style) {
  const [label, shape] = isPaused ? ["Resume", "clock"] : ["Pause", "pause"];
  return button({ key: "pause", label, subject: id, shape, style }, async () => {
    const job = await send("POST", `job/${label.toLowerCase()}`, { id });
    if (!isPaused) return [`Paused ${id}.`];
    if (!job.is_paused) return [`Resumed ${id}.`];
    const holder = group ? `its group, ${group}, or the whole scheduler` : "the whole scheduler";
    return [
      `${id} is still paused, because ${holder} is. Only the program can resume that.`,
      "warn",
    ];
  });
}

export function triggerButton({ id }, { id: trigger, is_paused: isPaused }) {
  const [label, shape] = isPaused ? ["Resume", "clock"] : ["Pause", "pause"];
  const subject = `trigger ${trigger} of ${id}`;
  return button({ key: "pause", label, subject, shape, style: "small" }, async () => {
    await send("POST", `job/trigger/${label.toLowerCase()}`, { id, trigger });
    return [`${label}d ${subject}.`];
  });
}

export const jobButtons = (job) =>
  mayChange() && h("div.actions", runButton(job, "small"), pauseButton(job, "small"));

export function removeButton({ id }) {
  const text = `${id} will never run again. This can't be undone.`;
  const question = { title: "Remove this job?", text, yes: "Remove job", no: "Keep it" };
  return button(
    { key: "remove", label: "Remove", subject: id, style: "danger", question },
    async () => {
      await send("DELETE", "job", { id });
      location.replace(href("jobs"));
      return [`Removed ${id}.`];
    },
  );
}

export function cancelButton(run, size = "") {
  const { run_id: id, job_id: job, step, item_index: item, state, waits_for: cause } = run;
  const part = item == null ? "The step" : `Item ${item} of the step`;
  const what = step ? `${part} ${step} of ${job}` : `This run of ${job}`;
  const text =
    state === "waiting" && cause !== "signal" && cause !== "children"
      ? `${what} won't start, or will be stopped if it has by then.`
      : `${what} will be stopped. What it has already done stays done.`;
  const question = { title: "Cancel this run?", text, yes: "Cancel run", no: "Let it run" };
  const look = { key: "cancel", label: "Cancel", subject: `run ${id}`, style: `danger ${size}` };
  return button({ ...look, question }, async () => {
    await send("POST", "run/cancel", { id });
    return ["Asked the run to stop."];
  });
}

export function retryButton({ run_id: id, job_id: job, is_workflow: isWorkflow = true }) {
  const look = {
    key: "retry",
    label: "Retry",
    subject: `run ${id}`,
    shape: "play",
    style: "solid",
  };
  return button(look, async () => {
    const requested = await send("POST", "run/retry", { id });
    const what = isWorkflow ? "the steps that didn't succeed" : "the run";
    return describeRun(job, requested, `Retrying ${what}.`);
  });
}
