// The overview's chart of runs and failures over time.

import { get } from "../api.js";
import { h } from "../dom.js";
import { href } from "../route.js";
import { dateTime, format } from "../time.js";
import { card, count } from "./widgets.js";

/**
 * @typedef {{ from: string, to: string, runs: number, errors: number }} Bucket
 * @typedef {{ has_store: boolean, buckets: Bucket[] }} Activity
 */

const HEIGHT = 100;
/** One failure among a million runs must still show. */
const LOWEST_BAR = 3;
/** Counting a day's runs costs the store more than the rest of the overview does. */
const LIFE = 10_000;

/** @returns {() => Promise<Activity>} Loads the counts, unless those that it has are fresh. */
export function activityLoader() {
  let [latest, loadedAt] = [null, -Infinity];
  return async () => {
    if (performance.now() - loadedAt > LIFE) {
      latest = await get("activity");
      loadedAt = performance.now();
    }
    return latest;
  };
}

/**
 * @param {Bucket[]} buckets
 * @returns {unknown}
 */
function chart(buckets) {
  const most = Math.max(...buckets.map(({ runs }) => runs));
  const across = (places) => `${(100 * places) / buckets.length}%`;
  const clock = (at) => format(at, { weekday: "short", hour: "2-digit", minute: "2-digit" });

  /**
   * @param {Bucket} bucket
   * @param {number} index
   */
  function column({ from, to, runs, errors }, index) {
    const bar = (number, tone) => {
      const height = Math.max((HEIGHT * number) / most, LOWEST_BAR);
      const place = { x: across(index + 0.12), width: across(0.76), y: HEIGHT - height, height };
      return number > 0 && h("rect", { class: tone, rx: 1.5, ...place });
    };
    return (
      runs > 0 &&
      // The list has the same filters, so Tab needn't stop at each hour.
      h(
        "a",
        { key: from, href: href("runs", { since: from, until: to }), tabindex: -1 },
        h("title", `From ${dateTime(from)}: ${count(runs, "run")}, ${count(errors, "failure")}`),
        h("rect", { x: across(index), width: across(1), height: HEIGHT }),
        bar(runs, "quiet"),
        bar(errors, "bad"),
      )
    );
  }

  const ticks = [buckets[0].from, buckets[buckets.length >> 1].from, buckets.at(-1).to];
  return h(
    "div.activity",
    { role: "img", "aria-label": `Runs in each hour. The busiest had ${count(most, "run")}.` },
    h("div.scale", h("span", most.toLocaleString()), h("span", "0")),
    h(
      "svg",
      [0, HEIGHT].map((y) => h("line.grid", { x2: "100%", y1: y, y2: y })),
      buckets.map(column),
    ),
    h(
      "div.times-axis",
      ticks.map((at) => h("span", clock(at))),
    ),
  );
}

/**
 * @param {Activity} activity
 * @returns {unknown}
 */
export function activityCard({ has_store: hasStore, buckets }) {
  const [runs, errors] = ["runs", "errors"].map((name) =>
    buckets.reduce((sum, bucket) => sum + bucket[name], 0),
  );
  const failures = href("runs", { errors: true, since: buckets[0].from });
  const legend = h(
    "p.line",
    h("span.activity-key.quiet"),
    count(runs, "run"),
    h("span.activity-key.bad"),
    h("a", { href: failures }, count(errors, "failure")),
  );
  const extent = hasStore
    ? "It counts the runs that the history still keeps."
    : "With no store, the history keeps only the latest 100 runs of each job, so there may have been more.";
  return card(
    "Last 24 hours",
    runs > 0 && legend,
    runs > 0 ? chart(buckets) : h("p.muted", "The history has no run that ended in this time."),
    runs > 0 && h("p.muted.note", extent),
  );
}
