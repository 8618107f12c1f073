// A workflow's graph, and the details of the chosen step. Arrow keys move between steps.

import { h } from "../dom.js";
import { notes } from "../history-entry.js";
import { redraw } from "../screen.js";
import { edge, layOut } from "./layout.js";
import { badge, isError, look } from "./status.js";
import { stepDetails } from "./step-details.js";
import { stepItems } from "./step-items.js";
import { caption, kindOf, shorten, took, widestCaption } from "./step-summary.js";
import { options, toggle } from "./widgets.js";
import { wrap } from "./wrap.js";

/** With more than this, only the edges of the chosen step are drawn. */
const MOST_EDGES = 4000;
const SMALLEST_BOX = { width: 168, height: 48 };
/** In pixels: a name's widest line, the room beside it, and the height of each further line. */
const NAME = { width: 230, margins: 42, line: 16 };
/** A graph with more steps than this gets tools for finding one. */
const SMALL = 12;

/** Names are shown whole, since any part may be the one that tells two of them apart. */
function fitNames(steps) {
  const { fontFamily } = getComputedStyle(document.body);
  const font = `600 13px ${fontFamily}`;
  const names = new Map(steps.map(({ name }) => [name, wrap(name, NAME.width, font)]));
  const captions = steps.map(widestCaption).filter(Boolean);
  const texts = [
    ...names.values(),
    ...captions.map((text) => wrap(text, Infinity, `12px ${fontFamily}`)),
  ];
  const most = (measure) => Math.max(...texts.map(measure));
  const moreLines = most(({ lines }) => lines.length) - 1 + (captions.length ? 1 : 0);
  const size = {
    width: Math.max(SMALLEST_BOX.width, Math.ceil(most(({ width }) => width)) + NAME.margins),
    height: SMALLEST_BOX.height + NAME.line * moreLines,
  };
  return { names, size };
}

/** The step that best explains how the run stands. */
function mostTelling(steps, outcome) {
  const needed = steps.filter((step) => !step.allow_failure);
  const isNamed = ({ name }) => outcome?.message?.startsWith(`step ${JSON.stringify(name)}`);
  return (
    needed.find(isNamed) ??
    needed.find((step) => isError(step.outcome)) ??
    needed.find((step) => step.outcome?.message?.startsWith("vetoed")) ??
    steps.find(({ active_run: run }) => run?.last_error || run?.state === "node_lost") ??
    steps.find(({ state, items }) => state === "running" && items?.failed) ??
    steps.find(({ state }) => state === "running") ??
    // When a run is cancelled or times out, these are the steps that it was at.
    steps.find((step) => kindOf(step) === "cancelled") ??
    steps.find(({ state }) => state !== "ended" && state !== "pending") ??
    steps.find((step) => isError(step.outcome)) ??
    steps[0]
  );
}

/** Scrolls the graph and not the page, as `scrollIntoView` would. */
function centreChosen() {
  const frame = document.querySelector(".graph");
  if (!frame) return;
  const [outer, inner] = [frame, frame.querySelector(".chosen")].map((own) =>
    own.getBoundingClientRect(),
  );
  frame.scrollBy(
    inner.x - outer.x - (outer.width - inner.width) / 2,
    inner.y - outer.y - (outer.height - inner.height) / 2,
  );
}

/** Returns a function that draws the steps of a run, or of a job, which have no state. */
export function graph() {
  let shape, layout, edges, names, size, centred;
  let isFitted = false;
  /** Few of a thousand boxes change at a time, and `draw` skips a description that it has seen. */
  const boxes = new Map();
  const drawItems = stepItems();

  function choose(name, { focus }) {
    notes().step = centred = name;
    redraw();
    const node = document.querySelector(".step.chosen");
    node.scrollIntoView({ block: "nearest", inline: "nearest" });
    if (focus) node.focus({ preventScroll: true });
  }

  function move(event, { column, row, before, next }) {
    const own = layout.columns[column];
    const target = {
      ArrowUp: own[row - 1],
      ArrowDown: own[row + 1],
      ArrowLeft: before.find((place) => place.column === column - 1),
      ArrowRight: next[0] ?? layout.columns[column + 1]?.[0],
      Home: layout.columns[0][0],
      End: layout.columns.at(-1)[0],
    }[event.key];
    if (!target || event.altKey) return;
    event.preventDefault();
    choose(target.name, { focus: true });
  }

  function box(step, isChosen) {
    const place = layout.places.get(step.name);
    const { label, tone, path } = look(kindOf(step) ?? "pending");
    const { lines } = names.get(step.name);
    const isAllowed = step.allow_failure && isError(step.outcome);
    const note = step.state
      ? [label, isAllowed ? "allowed" : took(step)].filter(Boolean).join(" · ")
      : (step.handler ?? "Step");
    const more = caption(step);
    const gist = `${note} ${more} ${isChosen}`;
    if (boxes.get(step.name)?.gist === gist) return boxes.get(step.name).description;
    const attributes = {
      key: step.name,
      class: `${isAllowed ? "warn" : tone} ${kindOf(step) ?? ""} ${isChosen ? "chosen" : ""}`,
      transform: `translate(${place.x} ${place.y})`,
      role: "button",
      tabindex: isChosen ? 0 : -1,
      "aria-label": step.state ? `${step.name}: ${label}` : step.name,
      "aria-description": more || null,
      "aria-pressed": isChosen,
      onclick: () => choose(step.name, { focus: true }),
      // Or the choice would follow the running step away from the focus.
      onfocus: () => (notes().step = centred = step.name),
      onkeydown: (event) => move(event, place),
    };
    const description = h(
      "g.step",
      attributes,
      h("title", step.name),
      h("rect", { ...size, rx: 8 }),
      h("path", { d: path, transform: "translate(9 9)" }),
      h(
        "text.title",
        lines.map((line, index) => h("tspan", { x: 30, y: 21 + NAME.line * index }, line)),
      ),
      h("text", { x: 30, y: 22 + NAME.line * lines.length }, step.state ? note : shorten(note)),
      more &&
        h(
          "text",
          { class: step.items?.failed > 0 && "failures", x: 30, y: 38 + NAME.line * lines.length },
          more,
        ),
    );
    boxes.set(step.name, { gist, description });
    return description;
  }

  /** A button for each state, which goes to the next step that is in it. */
  function tools(steps, step) {
    const kinds = [...new Set(steps.map(kindOf))].filter(Boolean).sort();
    const jump = (kind) => {
      const alike = steps.filter((own) => kindOf(own) === kind);
      const onclick = () => choose(alike[(alike.indexOf(step) + 1) % alike.length].name, {});
      const title = "Go to the next such step";
      return h("button.small", { key: kind, onclick, title }, badge(kind), alike.length);
    };
    const onchange = (event) => choose(event.target.value, {});
    const fit = (checked) => {
      isFitted = checked;
      redraw();
    };
    return h(
      "div.filters",
      kinds.map(jump),
      h(
        "select",
        { "aria-label": "Step", value: step.name, onchange },
        options(steps.map(({ name }) => [name, name])),
      ),
      toggle("Fit to view", isFitted, fit),
    );
  }

  return (run) => {
    const { steps, outcome } = run;
    const latest = JSON.stringify(steps.map((own) => [own.name, own.after, widestCaption(own)]));
    if (latest !== shape) {
      ({ names, size } = fitNames(steps));
      [shape, layout, centred] = [latest, layOut(steps, size), null];
      boxes.clear();
      const pairs = [...layout.places.values()].flatMap((to) =>
        to.before.map((from) => [from, to]),
      );
      edges = pairs.length > MOST_EDGES ? null : pairs.map((pair) => edge(...pair, size)).join("");
    }
    const step = steps.find(({ name }) => name === notes().step) ?? mostTelling(steps, outcome);
    // A failure is brought into view when it happens too, unless the viewer is about to click.
    const isNews = isError(step.outcome) && !document.querySelector(".graph:hover");
    if (centred === null || (centred !== step.name && isNews)) {
      centred = step.name;
      requestAnimationFrame(centreChosen);
    }
    const place = layout.places.get(step.name);
    const near = [
      ...place.before.map((from) => edge(from, place, size)),
      ...place.next.map((to) => edge(place, to, size)),
    ];
    const { width, height } = layout;
    // It shrinks a little to fit, and scrolls rather than become too small to read.
    const style = { maxWidth: `${width}px`, minWidth: isFitted ? "0" : `${width * 0.85}px` };
    const label = "The workflow's steps. Arrow keys move between them.";
    return [
      steps.length > SMALL && tools(steps, step),
      h(
        "div.graph",
        { class: isFitted && "fitted" },
        h(
          "svg",
          { viewBox: `0 0 ${width} ${height}`, style, role: "group", "aria-label": label },
          h("path.edges", { d: edges }),
          h("path.edges.near", { d: near.join("") }),
          steps.map((own) => box(own, own === step)),
        ),
      ),
      edges === null &&
        h("p.muted", "There are too many edges to draw, so these are the chosen step's."),
      stepDetails(step, run),
      drawItems(step, run),
    ];
  };
}
