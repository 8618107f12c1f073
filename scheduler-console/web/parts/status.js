// Each state and outcome has a word, a shape and a colour, so that none relies on colour alone.

import { h } from "../dom.js";

const RING = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2";
const SHAPES = {
  check: "M3 8.5l3.2 3.2L13 4.8",
  cross: "M4 4l8 8M12 4l-8 8",
  play: "M5 3.2v9.6L12.6 8z",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  clock: `${RING}M8 5v3.3l2 1.2`,
  ring: RING,
  stop: `${RING}M4 12l8-8`,
  skip: "M3.5 4l4 4-4 4M9 4l4 4-4 4",
  hourglass: "M4 2.5h8L4 13.5h8z",
  warning: "M8 2.2l6.3 11.3H1.7zM8 6.8v2.4M8 11.4v.1",
  plus: "M8 3v10M3 8h10",
};

const KINDS = {
  succeeded: ["Succeeded", "good", "check"],
  failed: ["Failed", "bad", "cross"],
  panicked: ["Panicked", "bad", "cross"],
  timed_out: ["Timed out", "bad", "cross"],
  cancelled: ["Cancelled", "warn", "stop"],
  skipped: ["Skipped", "quiet", "skip"],
  pending: ["Pending", "quiet", "ring"],
  scheduled: ["Scheduled", "quiet", "clock"],
  running: ["Running", "busy", "play"],
  retrying: ["Retrying", "warn", "clock"],
  snoozed: ["Snoozed", "quiet", "clock"],
  cancelling: ["Cancelling", "warn", "stop"],
  node_lost: ["Node lost", "bad", "warning"],
  failing: ["Failing", "bad", "cross"],
  waiting: ["Waiting", "warn", "hourglass"],
  late: ["Late", "warn", "warning"],
  overdue: ["Overdue", "bad", "warning"],
  paused: ["Paused", "warn", "pause"],
  on_request: ["On request", "quiet", "ring"],
  finished: ["Finished", "quiet", "check"],
  orphaned: ["Orphaned", "warn", "warning"],
  unreadable: ["Unreadable", "bad", "warning"],
  healthy: ["Scheduler healthy", "good", "check"],
  unhealthy: ["Scheduler unhealthy", "bad", "warning"],
};

export function look(kind) {
  const [label, tone, shape] = KINDS[kind] ?? [kind, "quiet", "ring"];
  return { label, tone, shape, path: SHAPES[shape] };
}

export const icon = (shape) =>
  h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": true }, h("path", { d: SHAPES[shape] }));

export function badge(kind) {
  const { label, tone, shape } = look(kind);
  return h("span.badge", { class: tone }, icon(shape), label);
}

/** A badge's shape alone, where there is no room for its word. */
export function mark(kind) {
  const { label, tone, shape } = look(kind);
  return h(
    "span.mark",
    { class: tone, role: "img", "aria-label": label, title: label },
    icon(shape),
  );
}

export const isError = (outcome) => look(outcome?.kind).tone === "bad";

/** The error, or the reason. */
export function message(outcome) {
  const text = outcome?.message ?? (outcome?.kind === "timed_out" && "It ran past its timeout.");
  return text && h(isError(outcome) ? "p.error" : "p.muted", text);
}

/** An error that is older than the outcome beside it, and so needs a word to say whose it is. */
export const earlierError = (label, text) =>
  text && h("p.error", h("strong", `${label}: `), h("span", text));
