// Keeps what the viewer is using in its place while the page is redrawn around it: what is under
// the pointer, what has the keyboard's focus, and a run whose details are open.
//
// 1. The page scrolls by as much as the element has moved, and gains room if it can't.
// 2. A row in use that has left its list stays, marked as such, until it is no longer in use.
// 3. A row that has just been clicked does go, since the click may be what removed it. A gap takes
//    its place until the pointer moves, so that a second click can't land on the next row.

import { relative } from "./time.js";

const ROW = ".rows tr, .list > li, .lane";
const USABLE = `a, button, summary, label, .step, .gap, ${ROW}`;
/** A mouse that has been left lying must not keep a page that is only watched from following. */
const IDLE = 60_000;
const main = document.getElementById("main");

/** @type {{ x: number, y: number } | null} */
let pointer = null;
let inputAt = 0;
let isKeyboardLatest = false;
let hasClicked = false;
/** @type {{ element: Element, top: number } | null} */
let lastAnchor = null;

/** @param {Element} element */
const topOf = (element) => element.getBoundingClientRect().top;

/**
 * @param {Element} element
 * @returns {boolean}
 */
export function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

/**
 * @param {Element | null} element
 * @returns {Element | null} The control or row of the view that it belongs to.
 */
function usable(element) {
  const isIdle = performance.now() - inputAt > IDLE;
  return !isIdle && main.contains(element) ? element.closest(USABLE) : null;
}

/**
 * @param {HTMLElement} node
 * @returns {HTMLElement} The node, with its times brought up to date as a redraw would.
 */
function markUnlisted(node) {
  node.toggleAttribute("data-unlisted", true);
  for (const time of node.querySelectorAll("time")) time.firstChild.data = relative(time.dateTime);
  return node;
}

/**
 * @param {HTMLElement} node
 * @returns {HTMLElement} An empty element that takes as much room.
 */
function gapFor(node) {
  if (node.matches(".gap")) return node;
  const gap = document.createElement("div");
  gap.className = "gap";
  gap.style.height = `${node.getBoundingClientRect().height}px`;
  gap.style.marginBottom = getComputedStyle(node).marginBottom;
  return gap;
}

/**
 * Scrolls until the element is `top` pixels down the window.
 *
 * @param {Element} element
 * @param {number} top
 */
function holdAt(element, top) {
  const moved = topOf(element) - top;
  if (Math.abs(moved) < 0.75) return;
  const wanted = scrollY + moved;
  if (wanted < 0) main.style.marginTop = `${-wanted}px`;
  else if (wanted + innerHeight > document.documentElement.scrollHeight) {
    document.body.style.minHeight = `${Math.ceil(wanted + innerHeight)}px`;
  }
  scrollTo(scrollX, Math.max(Math.round(wanted), 0));
}

/** Gives up the room that was made for an element. For when the view shows something else. */
export function release() {
  main.style.marginTop = document.body.style.minHeight = "";
}

/**
 * Calls `change`, which is to redraw the page with the given function as `draw`'s `keep`.
 *
 * @param {(keep: (node: HTMLElement) => HTMLElement | null) => void} change
 */
export function keepingInUse(change) {
  const pointed = pointer && usable(document.elementFromPoint(pointer.x, pointer.y));
  const focused = usable(main.querySelector(":focus-visible"));
  const open = [...main.querySelectorAll(".rows details[open]")];
  const active = isKeyboardLatest ? [focused, pointed] : [pointed, focused];
  const anchors = [...active, ...open]
    .filter((element) => element && isInView(element))
    .map((element) => {
      // Scrolling is by whole pixels, and the remainders would add up.
      const isSame =
        element === lastAnchor?.element && Math.abs(topOf(element) - lastAnchor.top) < 1;
      return { element, top: isSame ? lastAnchor.top : topOf(element) };
    });
  const rows = [...(hasClicked ? [] : active), ...open].map((element) => element?.closest(ROW));
  const pointedRow = pointed?.closest(`${ROW}, .gap`);
  const pointedTop = pointedRow && topOf(pointedRow);

  change((node) => {
    if (rows.some((row) => node.contains(row))) return markUnlisted(node);
    if (!hasClicked || isKeyboardLatest || !node.contains(pointedRow)) return null;
    const gap = gapFor(node);
    anchors.unshift({ element: gap, top: pointedTop - (topOf(pointedRow) - topOf(node)) });
    return gap;
  });

  release();
  lastAnchor = anchors.find(({ element }) => element.isConnected) ?? null;
  if (lastAnchor) holdAt(lastAnchor.element, lastAnchor.top);
}

/** @param {PointerEvent | WheelEvent} event */
function notePointer({ clientX: x, clientY: y, pointerType }) {
  // A hand shakes a little between two clicks.
  if (hasClicked && pointer && Math.hypot(x - pointer.x, y - pointer.y) < 8) return;
  pointer = pointerType === "touch" ? null : { x, y };
  [inputAt, isKeyboardLatest, hasClicked] = [performance.now(), false, false];
}

for (const name of ["pointermove", "pointerdown", "wheel"]) {
  addEventListener(name, notePointer, { capture: true, passive: true });
}
document.documentElement.addEventListener("pointerleave", () => (pointer = null));
addEventListener("click", () => ([inputAt, hasClicked] = [performance.now(), true]), true);
addEventListener(
  "keydown",
  () => ([inputAt, isKeyboardLatest, hasClicked] = [performance.now(), true, false]),
  true,
);
