import { get, mayChange, session } from "../api.js";
import { h } from "../dom.js";
import { jobButtons } from "../parts/actions.js";
import { currentError, isBetweenAttempts, jobKinds, markAsWaiting, nextTry } from "../parts/active-run.js";
import { hasNoLiveNode, noLiveNodeNotice } from "../parts/health.js";
import { badge, icon, look, mark } from "../parts/status.js";
import {
  count,
  empty,
  heading,
  jobLink,
  options,
  pager,
  table,
  toggle,
  when,
} from "../parts/widgets.js";
import { href, setParams } from "../route.js";
import { refresh } from "../screen.js";
import { duration } from "../time.js";

const STATES = [
  "scheduled",
  "running",
  "waiting",
  "paused",
  "on_request",
  "finished",
  "orphaned",
  "unreadable",
];
const FILTERS = ["search", "state", "group", "handler", "failing", "late"];
const TYPING_PAUSE = 150;

function row(job) {
  const { last_run: last, active_run: run } = job;
  const error = currentError(job);
  const cells = [
    [
      jobLink(job.id),
      h("p.muted", [job.group, job.is_workflow && "workflow"].filter(Boolean).join(" · ")),
    ],
    [
      h("div.line", jobKinds(job).map(badge)),
      run?.attempt > 1 &&
        h(
          "p.muted",
          run.state === "retrying" ? `after attempt ${run.attempt - 1}` : `attempt ${run.attempt}`,
        ),
    ],
    job.schedule,
    [
      last
        ? h(
            "p.nowrap",
            mark(last.outcome.kind),
            " ",
            when(last.ended_at),
            h("span.muted", ` · ${duration(last.duration_ms)}`),
          )
        : !error && h("span.muted", "None yet"),
      error && h("p.error", { title: error }, error),
    ],
    isBetweenAttempts(run)
      ? [nextTry(run, job.is_paused), h("p.muted", "next try")]
      : (job.next_time && when(job.next_time)) || "–",
  ];
  return { key: job.id, cells: mayChange() ? [...cells, jobButtons(job)] : cells };
}

export function jobs() {
  const pages = pager("Previous", "Next");
  const groups = new Set();
  let timer;

  function filter(changes, delay = 0) {
    setParams({ ...changes, after: null });
    clearTimeout(timer);
    timer = setTimeout(refresh, delay);
  }

  function filters(params) {
    const text = (name, attributes) => {
      const oninput = (event) => filter({ [name]: event.target.value }, TYPING_PAUSE);
      return h("input", {
        id: name,
        type: "search",
        autocomplete: "off",
        value: params[name] ?? "",
        oninput,
        ...attributes,
      });
    };
    const select = (name, pairs) => {
      const onchange = (event) => filter({ [name]: event.target.value });
      const attributes = {
        key: pairs.length,
        "aria-label": name,
        value: params[name] ?? "",
        onchange,
      };
      return h("select", attributes, options([["", `Any ${name}`], ...pairs]));
    };
    const handlers = new Set([...(session.info?.handlers ?? []), params.handler].filter(Boolean));
    return h(
      "div.filters",
      { role: "search" },
      text("search", {
        "aria-label": "Search by id",
        "aria-keyshortcuts": "/",
        placeholder: "Search by id  ( / )",
      }),
      text("group", { "aria-label": "group", placeholder: "Any group", list: "groups" }),
      h(
        "datalist",
        { id: "groups" },
        [...groups].sort().map((value) => h("option", { value })),
      ),
      select(
        "state",
        STATES.map((state) => [state, look(state).label]),
      ),
      handlers.size > 0 &&
        select(
          "handler",
          [...handlers].map((name) => [name, name]),
        ),
      toggle("Failing", Boolean(params.failing), (failing) => filter({ failing })),
      toggle("Late", Boolean(params.late), (late) => filter({ late })),
    );
  }

  function results(list, params) {
    const columns = [
      "Job",
      "State",
      "Schedule",
      "Last run",
      "Next run",
      ...(mayChange() ? ["Actions"] : []),
    ];
    if (list.length) return h("div.jobs", table("Jobs", columns, list.map(row)));
    return FILTERS.some((name) => params[name])
      ? empty("No job matches", h("a", { href: href("jobs") }, "Clear the filters"))
      : empty("No jobs", "Jobs appear here once the program declares or adds them.");
  }

  return {
    title: "Jobs",
    section: "jobs",
    placeholder: {},

    async load(params) {
      const query = Object.fromEntries([...FILTERS, "after"].map((name) => [name, params[name]]));
      const page = await get("jobs", query);
      // A paused orphan's state is "orphaned", but whoever looks for pauses has to find it.
      if (params.state === "paused" && !page.next) {
        const orphans = await get("jobs", { ...query, state: "orphaned", after: null });
        page.jobs.push(...orphans.jobs.filter((job) => job.is_paused));
      }
      for (const { group } of page.jobs) if (group) groups.add(group);
      const hasNoNode = await hasNoLiveNode();
      if (hasNoNode) markAsWaiting(page.jobs.map((job) => job.active_run));
      return { ...page, hasNoNode };
    },

    draw: ({ jobs: list, next, hasNoNode }, params) => [
      heading(
        "Jobs",
        null,
        mayChange() && h("a.button.solid", { href: href("new") }, icon("plus"), "New job"),
      ),
      hasNoNode && noLiveNodeNotice(),
      h(
        "section.card",
        { "aria-label": "Jobs" },
        filters(params),
        h("p.unseen", { role: "status" }, list && `${count(list.length, "job")} on this page`),
        list ? [results(list, params), pages(next)] : h("p.loading", "Loading…"),
      ),
    ],
  };
}
