import { get, session } from "../api.js";
import { h } from "../dom.js";
import { healthReport } from "../parts/health.js";
import { card, empty, facts, heading, moment, table, when } from "../parts/widgets.js";
import { dateTime, now } from "../time.js";

const tags = (names) =>
  names.length
    ? h(
        "div.line",
        names.map((name) => h("span.tag", name)),
      )
    : "None";

function cluster({ has_store: hasStore, nodes: list }) {
  if (!hasStore) {
    return empty(
      "This scheduler has no store",
      "It runs alone, in this process. Its history, its pauses and the jobs made here are kept in memory, and are lost when it restarts.",
      "With a SQLite or PostgreSQL store they last, and each process that shares the store is listed here.",
    );
  }
  if (!list.length)
    return empty("No node is live", "No job runs until a process starts on this store.");
  const row = (node) => ({
    key: node.id,
    cells: [
      h("strong", node.name),
      moment(node.started_at),
      when(node.last_seen_at),
      // A node of an earlier release doesn't say.
      node.zone ?? "Unknown",
      node.zone_rules ?? "Unknown",
      tags(node.handlers),
    ],
  });
  const columns = ["Node", "Started", "Last seen", "Zone", "Zone rules", "Handlers"];
  return h("div.nodes", table("Nodes", columns, list.map(row)));
}

export const nodes = () => ({
  title: "Nodes",
  section: "nodes",
  load: async () => ({ info: session.info, ...(await get("nodes")), health: await get("health") }),
  draw: ({ info, health, ...data }, _, outage) => [
    heading("Nodes"),
    !outage && healthReport(health),
    h("section.card", { "aria-label": "Nodes" }, cluster(data)),
    card(
      "This scheduler",
      null,
      facts([
        ["Time", dateTime(now())],
        ["Default zone", info.zone],
        ["Handlers", tags(info.handlers)],
        ["Version", info.version],
      ]),
    ),
  ],
});
