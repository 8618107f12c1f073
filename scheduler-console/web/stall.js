// A request to a database that hangs may take many seconds to fail, and may stay stuck after the
// database has returned. Health answers within two, so it is asked whenever a load is slow.

import { get } from "./api.js";

/** A load is slow once it has taken this many milliseconds. */
export const SLOW = 3000;
const PAUSE = 1000;

/** @param {number} millis */
const sleep = (millis) => new Promise((resolve) => setTimeout(resolve, millis));

/** @returns {Promise<Error | null>} Why the store can't be reached, if it can't. */
function probe() {
  return (
    get("health")
      // The overview then fails as quickly, and with an error that the page can show.
      .catch(() => get("overview"))
      .then(
        () => null,
        (problem) => problem,
      )
  );
}

/**
 * Watches over one load.
 *
 * @param {object} load
 * @param {() => boolean} load.isPending
 * @param {boolean} load.beganInOutage
 * @param {(problem: Error) => void} load.onOutage
 * @param {() => void} load.onReturn Called if the store has returned and the load is still stuck.
 */
export async function watchForStall({ isPending, beganInOutage, onOutage, onReturn }) {
  let wasDown = beganInOutage;
  for (await sleep(wasDown ? PAUSE : SLOW); isPending(); await sleep(wasDown ? PAUSE : SLOW)) {
    const problem = await probe();
    if (!isPending()) return;
    if (!problem && wasDown) return onReturn();
    if (problem?.status === 0 || problem?.status >= 500) {
      wasDown = true;
      onOutage(problem);
    }
  }
}
