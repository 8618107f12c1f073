// The scheduler's health. The API decides it, and the page adds no rule of its own.

import { get } from "../api.js";
import { h } from "../dom.js";
import { href } from "../route.js";
import { badge, icon } from "./status.js";
import { count } from "./widgets.js";

/**
 * @typedef {{ kind: string, reason: string }} Problem
 *
 * @typedef {object} Health
 * @property {boolean} healthy
 * @property {Problem[]} problems
 * @property {Problem[]} warnings
 * @property {number | null} live_nodes
 * @property {number} orphaned_jobs
 * @property {number} overdue_jobs
 * @property {number} unreadable_jobs
 * @property {string} zone_rules
 */

/** Where to see more of each kind of problem. */
const LINKS = {
  no_live_node: ["Nodes", href("nodes")],
  missing_handler: ["Nodes", href("nodes")],
  zone_rules_differ: ["Nodes", href("nodes")],
  lagging: ["Late jobs", href("jobs", { late: true })],
  orphaned_jobs: ["Orphaned jobs", href("jobs", { state: "orphaned" })],
  overdue_jobs: ["Jobs", href("jobs")],
  unreadable_jobs: ["Unreadable jobs", href("jobs", { state: "unreadable" })],
};

/**
 * @param {number} number
 * @param {string} state
 * @returns {string | false} As in "2 jobs are late", unless there are none.
 */
export const jobsAre = (number, state) =>
  number > 0 && `${count(number, "job")} ${number === 1 ? "is" : "are"} ${state}`;

/**
 * @param {Health} health
 * @returns {string[]} A few words for each kind of problem that it has.
 */
export function headlines(health) {
  const words = {
    no_live_node: "no node is live",
    lagging: "work is overdue",
    unreadable_jobs: jobsAre(health.unreadable_jobs, "unreadable"),
    orphaned_jobs: jobsAre(health.orphaned_jobs, "orphaned"),
    overdue_jobs: jobsAre(health.overdue_jobs, "overdue"),
    missing_handler: "a handler is missing",
    source_failing: "a source is failing",
    maintenance_failing: "maintenance is failing",
    writes_failing: "writes to the store are failing",
  };
  return [...new Set(health.problems.map(({ kind }) => words[kind] || "health has a problem"))];
}

/**
 * @param {"bad" | "warn"} tone
 * @param {Problem} problem
 */
function notice(tone, { kind, reason }) {
  const [label, address] = LINKS[kind] ?? [];
  return h(
    "li.notice",
    { key: kind, class: tone },
    icon("warning"),
    h("p", reason),
    address && address !== location.hash && h("a", { href: address }, label),
    // What is held up may be an enqueued run, which no list of jobs has.
    ["lagging", "missing_handler"].includes(kind) &&
      h("a", { href: href("pending", { state: "waiting" }) }, "Waiting runs"),
  );
}

/**
 * Whether it is healthy, with the reason for each problem and warning.
 *
 * @param {Health} health
 */
export function healthReport({
  healthy,
  problems,
  warnings,
  live_nodes: nodes,
  zone_rules: rules,
}) {
  return h(
    "section.health",
    { "aria-label": "Health" },
    h(
      "p.line",
      badge(healthy ? "healthy" : "unhealthy"),
      h("span.muted", nodes !== null && `${count(nodes, "live node")} · `, `zone rules ${rules}`),
    ),
    h(
      "ul.notices",
      problems.map((problem) => notice("bad", problem)),
      warnings.map((warning) => notice("warn", warning)),
    ),
  );
}

/**
 * This costs the store less than health does, so every view of jobs and runs can ask.
 *
 * @returns {Promise<boolean>}
 */
export async function hasNoLiveNode() {
  const { has_store: hasStore, nodes } = await get("nodes");
  return hasStore && nodes.length === 0;
}

/** For above a view whose times and states would otherwise promise runs. */
export function noLiveNodeNotice() {
  const reason = "No node is live. Nothing runs until one starts.";
  return h("ul.notices", notice("bad", { kind: "no_live_node", reason }));
}
