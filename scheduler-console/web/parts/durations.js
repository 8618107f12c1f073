// How long a job's latest runs took, oldest first.

import { h } from "../dom.js";
import { dateTime, duration, relative } from "../time.js";
import { isError, look } from "./status.js";
import { count } from "./widgets.js";

const [TOP, HEIGHT] = [16, 130];
/** A few runs would otherwise be drawn as slabs. */
const FEWEST_PLACES = 20;

export function durations(history) {
  const runs = history.filter((run) => run.started_at).reverse();
  if (!runs.length) return h("p.muted", "The history has no run to plot.");
  const longest = Math.max(...runs.map((run) => run.duration_ms), 0.001);
  const places = Math.max(runs.length, FEWEST_PLACES);
  const x = (place) => `${(100 * (places - runs.length + place)) / places}%`;

  function bar({ duration_ms: millis, outcome, ended_at: ended }, index) {
    const height = Math.max((HEIGHT * millis) / longest, 2);
    const [y, { label, tone }] = [TOP + HEIGHT - height, look(outcome.kind)];
    return h(
      "g",
      { class: tone },
      h("title", `${label} after ${duration(millis)}, ${dateTime(ended)}`),
      h("rect", { x: x(index + 0.15), width: `${70 / places}%`, y, height, rx: 2 }),
      isError(outcome) && h("text", { x: x(index + 0.5), y: y - 4 }, "×"),
    );
  }

  const levels = [1, 0.5, 0].map((share) => ({ share, y: TOP + HEIGHT * (1 - share) }));
  const label = `The durations of ${count(runs.length, "run")}. The longest took ${duration(longest)}.`;
  return h(
    "div.durations",
    { role: "img", "aria-label": label },
    h(
      "svg.scale",
      levels.map(({ share, y }) => h("text", { x: "100%", y: y + 4 }, duration(longest * share))),
    ),
    h(
      "svg",
      levels.map(({ y }) => h("line.grid", { x2: "100%", y1: y, y2: y })),
      runs.map(bar),
    ),
    h("p.muted", `${count(runs.length, "run")}, from ${relative(runs[0].started_at)}`),
  );
}
