// Remembers, for each entry of the browser's history, what its address doesn't hold: the scroll
// position, the focus, what was open, and the view's own notes. The browser can't restore these
// itself, since a view is empty until its data has come.

import { findByPath, pathTo } from "./dom.js";
import { isInView } from "./in-use.js";
import { route } from "./route.js";

/**
 * @typedef {[key: string, index: number][]} Path
 *
 * @typedef {object} Position
 * @property {number} scrollY
 * @property {Path} [anchor] An element that was in view. Rows may since have come or gone above it.
 * @property {number} [top] How far down the window that was.
 * @property {string} [row] The key of the table's row that it was in.
 * @property {Path} [focus]
 * @property {Path[]} open
 *
 * @typedef {object} Entry
 * @property {string} id
 * @property {string} view
 * @property {Record<string, any>} notes
 * @property {Position} [position] Set from leaving the entry until it has been restored.
 */

const STORAGE_KEY = `scheduler-console history ${location.pathname}`;
/** Browsers keep no more entries than this. */
const MOST = 100;
const main = document.getElementById("main");

/** @type {Map<string, Entry>} */
const entries = new Map(takeStored());
/** @type {Entry} */
let current;
/** @type {Position | null} Taken at a key press, which may leave the entry without an event. */
let positionAtKey = null;

/** @returns {[string, Entry][]} What the page knew before it was reloaded. */
function takeStored() {
  try {
    const text = sessionStorage.getItem(STORAGE_KEY);
    sessionStorage.removeItem(STORAGE_KEY);
    return JSON.parse(text) ?? [];
  } catch {
    return [];
  }
}

function store() {
  current.position ??= measure();
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify([...entries]));
  } catch {
    // With storage blocked or full, a reload starts at the top.
  }
}

/** @returns {Position} */
function measure() {
  const focused = main.querySelector(":is(a, button, summary, .step):focus");
  const rows = scrollY > 0 ? main.querySelectorAll(".rows tbody tr, .list > li, .lane, h2") : [];
  const anchor = [focused, ...rows].find((element) => element && isInView(element));
  return {
    scrollY,
    anchor: anchor && pathTo(main, anchor),
    top: anchor?.getBoundingClientRect().top,
    row: anchor?.closest(".rows tr")?.dataset.key,
    focus: focused ? pathTo(main, focused) : undefined,
    open: [...main.querySelectorAll("details[open]")].map((own) => pathTo(main, own)),
  };
}

/**
 * Catches up with the browser, if that has gone to another entry.
 *
 * @param {Position | null} [left] Where the viewer was in the entry before.
 */
export function followHistory(left = positionAtKey) {
  if (current && history.state?.entry === current.id) return;
  if (current && left) current.position ??= left;
  const { name, params } = route();
  const view = `${name} ${params.id}`;
  // Another page of the same list still knows the way back.
  const notes = current?.view === view ? { ...current.notes } : {};
  const id = crypto.getRandomValues(new Uint32Array(2)).join("-");
  current = entries.get(history.state?.entry) ?? { id, view, notes };
  positionAtKey = null;
  entries.delete(current.id);
  entries.set(current.id, current);
  if (entries.size > MOST) entries.delete(entries.keys().next().value);
  history.replaceState({ entry: current.id }, "");
}

/** @returns {Record<string, any>} What the view wants to find again here. It has to be JSON. */
export const notes = () => current.notes;

/** @returns {string | undefined} The key of the row that the viewer is about to return to. */
export const rowToRestore = () => current.position?.row;

/** Puts the viewer back where they left this entry, once. For when the view has been drawn. */
export function restorePosition() {
  const { position } = current;
  if (!position) return;
  delete current.position;
  const find = (path) => path && findByPath(main, path);
  for (const path of position.open) find(path)?.setAttribute("open", "");
  find(position.focus)?.focus({ preventScroll: true });
  const top = find(position.anchor)?.getBoundingClientRect().top;
  scrollTo(0, top === undefined ? position.scrollY : scrollY + top - position.top);
}

/** The entries name jobs and runs, which mustn't outlast signing out. */
export function forgetHistory() {
  entries.clear();
  current.notes = {};
}

history.scrollRestoration = "manual";
followHistory();
// This module is loaded before the one that changes the view, so its listeners come first.
addEventListener("hashchange", () => followHistory(measure()));
addEventListener("keydown", ({ key }) => (positionAtKey = key === "/" ? measure() : null));
// A link to the address that is already shown clears the entry's state.
addEventListener("click", () => history.state ?? history.replaceState({ entry: current.id }, ""));
addEventListener("pagehide", store);
