// Decides when to refresh: soon after an event, and every few seconds anyway, because the events of
// other nodes don't come here. A hidden tab asks for nothing.

import { open } from "./api.js";

const SHORTEST_GAP = 1000;
const POLL = 4000;
/**
 * A viewer leaves the server alone for this many times as long as a refresh takes. That is the
 * quickest of the last three, since one that was held up says nothing about the server's load.
 */
const REST = 4;
const LONGEST_REST = 30_000;
/** After an outage the nodes return one by one, so the page looks often for this long. */
const RECOVERY = 15_000;
const STREAM_SECONDS = 10;

const sleep = (millis) => new Promise((resolve) => setTimeout(resolve, millis));

/** Keeps calling `refresh`, whenever `isWanted()`. */
export function keepFresh(refresh, isWanted) {
  const isActive = () => !document.hidden && isWanted();
  let hasNews = false;
  let stream;

  async function refreshForever() {
    let lengths = [0, 0, 0];
    let recoveredAt = 0;
    for (let [ended, gap] = [performance.now(), SHORTEST_GAP]; ; await sleep(200)) {
      const started = performance.now();
      if (!isActive()) stream?.abort();
      else if (started - ended >= (hasNews || started < recoveredAt ? gap : Math.max(gap, POLL))) {
        hasNews = false;
        const isLoaded = await refresh();
        ended = performance.now();
        if (!isLoaded || ended - started > POLL) recoveredAt = ended + RECOVERY;
        lengths = [...lengths.slice(1), isLoaded ? ended - started : 0];
        gap = Math.min(Math.max(SHORTEST_GAP, REST * Math.min(...lengths)), LONGEST_REST);
      }
    }
  }

  async function listenForever() {
    for (;;) {
      const started = performance.now();
      if (isActive()) await listen().catch(() => sleep(POLL / 2));
      await sleep(started + SHORTEST_GAP - performance.now());
    }
  }

  async function listen() {
    const { signal } = (stream = new AbortController());
    // A connection that has died in silence would never end.
    const timer = setTimeout(() => stream.abort(), STREAM_SECONDS * 2000);
    try {
      const response = await open("GET", "events", { seconds: STREAM_SECONDS }, { signal });
      const reader = response.body.getReader();
      // Opening counts as a change too, since something may have happened between two streams.
      while (!(await reader.read()).done) hasNews = true;
    } finally {
      clearTimeout(timer);
    }
  }

  document.addEventListener("visibilitychange", () => (hasNews = true));
  refreshForever();
  listenForever();
}
