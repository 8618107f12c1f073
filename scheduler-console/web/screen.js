// The view that is on screen, and its data.
//
// A view is `{ title, section, load, draw }`. `load(params)` fetches its data, and
// `draw(data, params, outage)` describes it. One with `loadsOnce` isn't refreshed, and one with a
// `placeholder` is drawn from that until its data comes.

import { get, session, setToken } from "./api.js";
import { draw, h } from "./dom.js";
import { followHistory, forgetHistory, restorePosition } from "./history-entry.js";
import { keepingInUse, release } from "./in-use.js";
import { banner, header } from "./parts/frame.js";
import { empty } from "./parts/widgets.js";
import { route } from "./route.js";
import { SLOW, watchForStall } from "./stall.js";
import { signIn } from "./views/sign-in.js";

const INFO_LIFE = 30_000;
const main = document.getElementById("main");

let view, data, problem, loadedAt;
/** The addresses for which the data, and what is on screen, were loaded. */
let dataAddress, drawnAddress;
let infoAt = 0;
let latest = 0;
/** When the load that is under way began. */
let askedAt = null;
/** Lets whoever waits for that load wait for the next one instead. */
let handOver = () => {};
let isPressing = false;
/** Set while a token is needed. */
let lock = null;

export const isUnlocked = () => !lock;

export function show(next) {
  followHistory();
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
  if (!token) {
    data = undefined;
    forgetHistory();
  }
  return refresh();
}

/** Loads the view's data again, and resolves to whether it came. Only the latest call counts. */
export async function refresh({ isBackground = false, isRestart = false } = {}) {
  if (isBackground && askedAt && !isRestart) return false;
  const loading = load(isBackground, isRestart);
  handOver(loading);
  return new Promise((resolve, reject) => {
    handOver = resolve;
    loading.then(resolve, reject);
  });
}

async function load(isBackground, isRestart) {
  const [turn, address] = [++latest, location.hash];
  askedAt = performance.now();
  watchForStall({
    isPending: () => turn === latest && askedAt !== null,
    // Or a load that is only slow would be restarted for ever.
    beganInOutage: isOutage() && !isRestart,
    onOutage: (error) => (problem = error),
    onReturn: () => refresh({ isBackground, isRestart: true }),
  });
  try {
    if (!session.info || problem || view.loadsOnce || askedAt - infoAt > INFO_LIFE) {
      [session.info, infoAt] = [await get("info"), performance.now()];
    }
    const loaded = view.loadsOnce && data ? data : await view.load(route().params);
    if (turn !== latest) return;
    [data, problem, lock, loadedAt] = [loaded, null, null, performance.now()];
    dataAddress = address;
    // The list of handlers is empty if the store didn't answer just then.
    if (loadedAt - askedAt > SLOW) infoAt = -Infinity;
  } catch (error) {
    if (turn !== latest) return;
    if (error.status === undefined) reportError(error);
    problem = error.status === 401 ? null : error;
    if (error.status === 401) {
      lock = { wasWrong: Boolean(session.token) };
      setToken(null);
    } else {
      // The token wasn't refused, so the form would only hide what is really wrong.
      if (session.token) lock = null;
      if (!isOutage()) data = undefined;
    }
  }
  askedAt = null;
  if (isBackground) tick();
  else redraw();
  return !problem;
}

const isOutage = () => problem?.status === 0 || problem?.status >= 500;

function isSelecting() {
  const selection = getSelection();
  return !selection.isCollapsed && main.contains(selection.anchorNode);
}

/** Redraws, unless that could take away what the viewer is copying or about to click. */
export function tick() {
  if (!lock && (isPressing || isSelecting())) keepingInUse(() => drawFrame(isSelecting()));
  else redraw();
}

export function redraw() {
  const wasAsking = main.querySelector("#token");
  const drawAll = (keep) => {
    drawFrame(false);
    draw(main, content(), keep);
  };
  const before = drawnAddress;
  drawnAddress = data && !lock ? dataAddress : null;
  // A form, or a list with another filter or page, changes because the viewer has asked for that.
  if (drawnAddress !== null && drawnAddress === before && !view.loadsOnce) keepingInUse(drawAll);
  else {
    release();
    drawAll();
  }
  if (drawnAddress === location.hash) restorePosition();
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
  if (data) return view.draw(data, route().params, isOutage() && problem);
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
