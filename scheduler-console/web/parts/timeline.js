// Recent and coming runs, a lane for each job. Positions are percentages, so it fits any width.

import { h } from "../dom.js";
import { dateTime, duration, format, relative } from "../time.js";
import { jobKinds } from "./active-run.js";
import { isError, look, mark } from "./status.js";
import { count, jobLink } from "./widgets.js";

/** How many seconds back each choice goes. It goes half as far ahead. */
export const SPANS = {
  "2m": 120,
  "15m": 900,
  "1h": 3600,
  "6h": 21_600,
  "24h": 86_400,
  "7d": 604_800,
};
/** A rectangle with no width isn't painted, not even its stroke. In per cent. */
const NARROWEST = 0.1;
/** Taller bars are painted first, so that none hides another. */
const HEIGHTS = { bad: 20, good: 12, warn: 6, quiet: 0 };
const TICK_SECONDS = [30, 60, 300, 900, 1800, 7200, 21_600, 86_400, 172_800];

/** The shortest span in which the typical job runs a few times. */
export function fittingSpan({ lanes }) {
  const periods = lanes.flatMap(({ runs, coming }) => {
    const times = (coming.length > 1 ? coming : runs.map((run) => run.ended_at)).map(Date.parse);
    return times.length > 1 ? [Math.abs(times.at(-1) - times[0]) / (times.length - 1) / 1000] : [];
  });
  const typical = periods.sort((a, b) => a - b)[(periods.length - 1) >> 1] ?? SPANS["6h"];
  return Object.keys(SPANS).find((name) => SPANS[name] >= 3 * typical) ?? "7d";
}

/** At round times of the viewer's day. */
function ticks(from, to) {
  const step = 1000 * (TICK_SECONDS.find((own) => (to - from) / own <= 6500) ?? 604_800);
  const shift = new Date(from).getTimezoneOffset() * 60_000;
  const style =
    step >= 86_400_000
      ? { day: "numeric", month: "short" }
      : { timeStyle: step < 60_000 ? "medium" : "short" };
  const all = [];
  for (let at = Math.ceil((from - shift) / step) * step + shift; at < to; at += step) {
    all.push({ at, label: format(at, style), isOdd: Math.round((at - shift) / step) % 2 === 1 });
  }
  return all;
}

/** The one thing most worth knowing about a job. */
function gist(job) {
  const { is_failing: isFailing, late_since: lateSince, last_run: last, state } = job;
  if (isFailing) return isError(last?.outcome) ? last.outcome.kind : "failing";
  if (lateSince) return "late";
  return last && state === "scheduled" ? last.outcome.kind : jobKinds(job)[0];
}

/** For a lane that would otherwise be blank, such as that of a nightly job by day. */
function earlier({ last_run: last }) {
  return last ? `${look(last.outcome.kind).label} ${relative(last.ended_at)}` : "No run yet";
}

export function timeline(data) {
  const [from, now, to] = [data.from, data.now, data.to].map(Date.parse);
  const share = (at) => Math.min(Math.max((new Date(at) - from) / (to - from), 0), 1) * 100;
  const x = (at) => `${share(at).toFixed(2)}%`;
  const between = (start, end) => ({
    x: x(start),
    width: `${Math.max(share(end) - share(start), NARROWEST).toFixed(2)}%`,
  });
  const upright = (name, at) => h(name, { x1: x(at), x2: x(at), y2: "100%" });
  const marks = ticks(from, to);

  function bar({ run_id: id, started_at: started, ended_at: ended, outcome }) {
    const { label, tone } = look(outcome);
    const height = HEIGHTS[tone];
    const took = started ? ` after ${duration(new Date(ended) - new Date(started))}` : "";
    // A skipped run is a dot, which shows on the bar of the run that it gave way to.
    const place = height
      ? { ...between(started ?? ended, ended), y: 15 - height / 2, height, rx: 1 }
      : { cx: x(ended), cy: 15, r: 3.5 };
    return h(
      height ? "rect.run" : "circle.run",
      { key: id + ended, class: tone, ...place },
      h("title", `${label}${took}, ${dateTime(ended)}`),
    );
  }

  function lane({ job, runs, running, coming, complete_since: completeSince, ...rest }) {
    const failed = runs.filter((run) => look(run.outcome).tone === "bad").length;
    const next = job.next_time ? `next ${relative(job.next_time)}` : "none coming";
    const heightOf = (run) => HEIGHTS[look(run.outcome).tone];
    const bars = runs.toSorted((a, b) => heightOf(b) - heightOf(a));
    const more = (start, end) =>
      h(
        "rect.more",
        { ...between(start, end), y: 13, height: 4 },
        h("title", "More runs than can be shown"),
      );
    // A run that has only just started would be lost in the line that marks now.
    const latestStart = now - (to - from) / 200;
    const going = ({ scheduled_at: due, started_at: started, state }) =>
      h(
        state === "running" ? "rect.run.busy" : "rect.run.stalled",
        {
          ...between(Math.min(Date.parse(started ?? due), latestStart), now),
          y: 11,
          height: 8,
          rx: 1,
        },
        h("title", `${look(state).label}, due ${dateTime(due)}`),
      );
    return h(
      "div.lane",
      { key: job.id },
      h("div.label", { title: job.id }, mark(gist(job)), jobLink(job.id)),
      h(
        "svg",
        {
          role: "img",
          "aria-label": `${count(runs.length, "run")}, ${failed} failed. ${earlier(job)}, ${next}`,
        },
        h("rect.future", { ...between(now, to), height: "100%" }),
        marks.map(({ at }) => upright("line.grid", at)),
        rest.has_earlier && more(from, completeSince ?? runs.at(-1).ended_at),
        rest.has_later && more(coming.at(-1), to),
        !runs.length && !running.length && h("text", { x: 6, y: 19 }, earlier(job)),
        coming.map((at) =>
          h("circle.coming", { cx: x(at), cy: 15, r: 3.5 }, h("title", `Due ${dateTime(at)}`)),
        ),
        upright("line.now", now),
        bars.filter(heightOf).map(bar),
        running.map(going),
        bars.filter((run) => !heightOf(run)).map(bar),
      ),
      h("div.next", job.next_time ? relative(job.next_time) : look(jobKinds(job)[0]).label),
    );
  }

  const isClear = ({ at }) =>
    Math.abs(share(at) - share(now)) > 11 && share(at) > 7 && share(at) < 93;
  // By name, so that a lane stays put when its job fails or recovers.
  const lanes = [...data.lanes].sort((a, b) => a.job.id.localeCompare(b.job.id));
  const isStalled = ({ running }) => running.some(({ state }) => state !== "running");
  const key = (name, label) => h("li", h(`span.swatch.${name}`), label);
  return h(
    "div.timeline",
    h(
      "div.lane.axis",
      { "aria-hidden": true },
      h("div"),
      h(
        "svg",
        marks
          .filter(isClear)
          .map(({ at, label, isOdd }) =>
            h("text", { x: x(at), y: 19, class: isOdd && "odd" }, label),
          ),
        h("text.now", { x: x(now), y: 19 }, "now"),
      ),
      h("div.next", "Next run"),
    ),
    lanes.map(lane),
    h(
      "ul.legend",
      key("good", "Succeeded"),
      key("bad", "Failed"),
      key("busy", "Running"),
      lanes.some(isStalled) && key("stalled", "Waiting for a retry or a node"),
      key("quiet", "Skipped"),
      key("warn", "Cancelled"),
      key("coming", "Coming"),
      lanes.some((own) => own.has_earlier || own.has_later) && key("more", "Too many to show"),
    ),
  );
}
