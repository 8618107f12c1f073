// The view that is on screen, and its data.
//
// A view is `{ title, section, load, draw }`. `load(params)` fetches its data, and
// `draw(data, params)` describes it. One with `loadsOnce` isn't refreshed, and one with a
// `placeholder` is drawn from that until its data comes.

import { get, session, setToken } from "./api.js";
import { draw, h } from "./dom.js";
import { banner, header } from "./parts/frame.js";
import { empty } from "./parts/widgets.js";
import { route } from "./route.js";
import { signIn } from "./views/sign-in.js";

const INFO_LIFE = 30_000;
const SLOW = 3000;
const main = document.getElementById("main");

let view, data, problem, loadedAt;
let infoAt = 0;
let latest = 0;
/** When the load that is under way began. */
let askedAt = null;
let isPressing = false;
/** Set while a token is needed. */
let lock = null;

export const isUnlocked = () => !lock;

export function show(next) {
  [view, data] = [next, undefined];
  if (!isOutage()) problem = null;
  draw(main, null);
  redraw();
  return refresh();
}

/** Signs in, or with `null` out. */
export function useToken(token) {
  setToken(token);
  // A form that was half filled in outlasts a change of token.
  if (!token) data = undefined;
  return refresh();
}

/** Loads the view's data again. Only the latest call counts. */
export async function refresh({ isBackground = false } = {}) {
  if (isBackground && askedAt) return;
  const turn = ++latest;
  askedAt = performance.now();
  try {
    if (!session.info || problem || view.loadsOnce || askedAt - infoAt > INFO_LIFE) {
      [session.info, infoAt] = [await get("info"), performance.now()];
    }
    const loaded = view.loadsOnce && data ? data : await view.load(route().params);
    if (turn !== latest) return;
    [data, problem, lock, loadedAt] = [loaded, null, null, performance.now()];
  } catch (error) {
    if (turn !== latest) return;
    if (error.status === undefined) reportError(error);
    problem = error.status === 401 ? null : error;
    if (error.status === 401) {
      lock = { wasWrong: Boolean(session.token) };
      setToken(null);
    } else if (!isOutage()) data = undefined;
  }
  askedAt = null;
  if (isBackground) tick();
  else redraw();
}

const isOutage = () => problem?.status === 0 || problem?.status >= 500;

function isSelecting() {
  const selection = getSelection();
  return !selection.isCollapsed && main.contains(selection.anchorNode);
}

/** Redraws, unless that could take away what the viewer is copying or about to click. */
export function tick() {
  if (!lock && (isPressing || isSelecting())) drawFrame(isSelecting());
  else redraw();
}

export function redraw() {
  drawFrame(false);
  const wasAsking = main.querySelector("#token");
  draw(main, content());
  if (!wasAsking) main.querySelector("#token")?.focus();
}

function drawFrame(isHeld) {
  const isSlow = askedAt && performance.now() - askedAt > SLOW;
  const status = (isOutage() && "offline") || (isSlow && "slow") || (isHeld && "held") || "live";
  const signOut = () => useToken(null);
  const age = data && performance.now() - loadedAt;
  document.title = `${lock ? "Sign in" : view.title} · Scheduler`;
  draw(document.getElementById("header"), header(view.section, !lock && status, signOut));
  draw(document.getElementById("banner"), isOutage() && banner(problem, age));
}

function content() {
  if (lock) return signIn(lock.wasWrong, useToken);
  if (data) return view.draw(data, route().params);
  if (view.placeholder && !problem) return view.draw(view.placeholder, route().params);
  if (isOutage())
    return empty("Nothing to show yet", "This page fills in once there is an answer.");
  if (!problem) return h("p.loading", "Loading…");
  const title = problem.status === 404 ? "Not found" : "That didn't work";
  return empty(title, problem.message, h("a.button", { href: "#/" }, "Go to the overview"));
}

main.addEventListener("pointerdown", () => (isPressing = true));
for (const name of ["pointerup", "pointercancel", "pointermove"]) {
  addEventListener(name, (event) => (isPressing &&= event.buttons > 0));
}
