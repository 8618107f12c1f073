// The items of a fan-out, a page at a time, and the copies of a broadcast.

import { get } from "../api.js";
import { h } from "../dom.js";
import { notes } from "../history-entry.js";
import { stringify } from "../json.js";
import { href } from "../route.js";
import { redraw, tick } from "../screen.js";
import { badge, message } from "./status.js";
import { took } from "./step-summary.js";
import { table, toggle } from "./widgets.js";

/**
 * @import { Step } from "./step-summary.js"
 * @typedef {Record<string, any>} Item One of `items` in `api/workflow-run/items`.
 * @typedef {{ run_id: string }} Run
 *
 * @typedef {object} Place Which page the viewer has asked for.
 * @property {string} step The step's run id.
 * @property {boolean} failed
 * @property {string[]} cursors That of each page after the first, up to this one.
 *
 * @typedef {object} Request
 * @property {string} list The step and the filter.
 * @property {string} query The whole place.
 * @property {string} version How far the step had got.
 * @property {Run} run
 * @property {boolean} isLoading
 * @property {{ items: Item[], next: string | null, cursors: string[] }} [page]
 * @property {Error} [fault]
 */

const PAGE = 10;

/**
 * @param {string} label
 * @param {unknown} value
 * @returns {unknown} Its JSON isn't indented, or few rows would fit on the screen.
 */
const valueLine = (label, value) =>
  value != null &&
  h("div.value", h("span.muted", label), h("pre", { tabindex: 0 }, stringify(value)));

/**
 * @param {Item[]} items
 * @param {boolean} areCopies
 * @returns {unknown}
 */
function itemTable(items, areCopies) {
  /** @param {Item} item */
  const row = (item) => ({
    key: item.run_id,
    cells: [
      [
        h(
          "a.name",
          { href: href("run", { id: item.run_id }) },
          areCopies ? (item.node ?? "This process") : `Item ${item.index}`,
        ),
        !areCopies && item.node && h("p.muted", "on ", h("bdi", item.node)),
      ],
      [
        badge(item.outcome?.kind ?? item.state),
        item.attempts > 1 && h("p.muted", `${item.attempts} attempts`),
      ],
      took(item) ?? "–",
      [
        message(item.outcome),
        valueLine("Data", item.data),
        valueLine("Output", item.output),
      ],
    ],
  });
  const columns = [areCopies ? "Node" : "Run", "State", "Took", "Result"];
  return table(areCopies ? "Copies" : "Items", columns, items.map(row));
}

/**
 * @param {Step} step
 * @returns {Place} It is in the history's notes, so that Back returns to it.
 */
const placeIn = ({ run_id: step }) =>
  notes().items?.step === step ? notes().items : { step, failed: true, cursors: [] };

/**
 * The graph picks its step as it draws, so items are fetched from here and not with the view's data.
 *
 * @returns {(step: Step, run: Run) => unknown} Draws a step's items or copies, if it has any.
 */
export function stepItems() {
  /** @type {Request | null} */
  let latest = null;

  /**
   * @param {Step} step
   * @param {Run} run
   * @param {Place} place
   */
  async function keepLoaded(step, run, place) {
    const query = JSON.stringify(place);
    const version = JSON.stringify([step.items, step.started_at, step.ended_at]);
    if (latest?.query === query) {
      // After a fault it asks again with the view's next refresh, and not with every redraw.
      const isCurrent = latest.fault ? latest.run === run : latest.version === version;
      if (latest.isLoading || isCurrent) return;
    }
    // The same list stays until its next page has come, and so does the focus on its buttons.
    const list = `${place.step} ${place.failed}`;
    const page = latest?.list === list ? latest.page : undefined;
    const own = (latest = { list, query, version, run, page, isLoading: true });
    const search = { step: step.name, failed: place.failed, after: place.cursors.at(-1) };
    try {
      const answer = await get("workflow-run/items", { id: run.run_id, limit: PAGE, ...search });
      own.page = { ...answer, cursors: place.cursors };
    } catch (fault) {
      Object.assign(own, { fault, page: undefined });
    }
    own.isLoading = false;
    if (latest === own) tick();
  }

  /**
   * @param {Step} step
   * @param {Run} run
   * @param {Place} place
   * @param {(changes: Partial<Place>) => void} go
   * @returns {unknown}
   */
  function listing(step, run, place, go) {
    const none = place.failed ? "No item has failed." : "No item has ended.";
    if (place.failed && !step.items.failed) return h("p.muted", none);
    keepLoaded(step, run, place);
    const { page, fault } = latest;
    if (fault) return h("p.error", `The items can't be listed: ${fault.message}`);
    if (!page) return h("p.muted", "Loading…");
    const { items, next, cursors } = page;
    const turn = (label, to) =>
      h("button.small", { key: label, onclick: () => go({ cursors: to }) }, label);
    return [
      items.length
        ? itemTable(items, false)
        : h("p.muted", cursors.length ? "There are no more items." : none),
      (cursors.length > 0 || next) &&
        h(
          "nav.pager",
          { "aria-label": "Pages of items" },
          cursors.length > 0 && turn("Previous items", cursors.slice(0, -1)),
          next && turn("Next items", [...cursors, next]),
        ),
    ];
  }

  return (step, run) => {
    if (!step.items?.total) return null;
    const key = step.run_id;
    if (step.kind === "broadcast") return h("div.items", { key }, itemTable(step.copies, true));
    const place = placeIn(step);
    /** @param {Partial<Place>} changes */
    function go(changes) {
      // Or the choice would follow the run to another step while these are being read.
      Object.assign(notes(), { step: step.name, items: { ...place, ...changes } });
      redraw();
    }
    return h(
      "div.items",
      { key },
      toggle("Failed items only", place.failed, (failed) => go({ failed, cursors: [] })),
      listing(step, run, place, go),
    );
  };
}
