// The buttons that retry or cancel every run that a list's filters match, once a count is confirmed.
// They read the filters when they are pressed, since the list lags behind what is typed.

import { get, send } from "../api.js";
import { route } from "../route.js";
import { button } from "./actions.js";
import { confirm } from "./notices.js";
import { count } from "./widgets.js";

/** @typedef {Record<string, string | undefined>} Query */

/**
 * @param {(params: Query) => Query} queryOf
 * @returns {unknown} Nothing in a read-only console.
 */
export function retryAllButton(queryOf) {
  const look = { key: "retry-all", label: "Retry all", subject: "matching runs", shape: "play" };
  return button({ ...look, style: "small" }, async () => {
    const query = queryOf(route().params);
    const { count: found, until } = await get("runs/retryable", query);
    if (!found) return ["No run that matches is left to retry.", "warn"];
    const which = query.outcome ? "" : "failed, panicked or timed out, and ";
    const isAgreed = await confirm({
      title: `Retry ${count(found, "run")}?`,
      text:
        `These are the runs on all pages that ${which}match the filters. ` +
        "Any that has been retried and is waiting, is running or has succeeded is left out.",
      yes: `Retry ${count(found, "run")}`,
      no: "Leave them",
    });
    if (!isAgreed) return null;
    const report = await send("POST", "runs/retry", { ...query, until });
    const done = `Retried ${count(report.retried, "run")}.`;
    if (!report.refused) return [done];
    const refused = `${count(report.refused, "run")} couldn't be retried`;
    return [`${done} ${refused}; the first because ${report.first_refusal}.`, "warn"];
  });
}

/**
 * @param {(params: Query) => Query} queryOf
 * @returns {unknown} Nothing in a read-only console.
 */
export function cancelAllButton(queryOf) {
  const look = { key: "cancel-all", label: "Cancel all", subject: "matching runs" };
  return button({ ...look, style: "danger" }, async () => {
    const query = queryOf(route().params);
    const { count: found } = await get("runs/cancellable", query);
    if (!found) return ["No run matches. A step is cancelled alone, or with its workflow.", "warn"];
    const isAgreed = await confirm({
      title: `Cancel ${count(found, "run")}?`,
      text:
        "This cancels every run on all pages that matches the filters when you agree. " +
        "Work that is already done stays done.",
      yes: `Cancel ${count(found, "run")}`,
      no: "Let them run",
    });
    if (!isAgreed) return null;
    const { cancelled } = await send("POST", "runs/cancel", { ...query, all: true });
    return [`Cancelled ${count(cancelled, "run")}.`];
  });
}
