import { get, mayChange, nullIfMissing } from "../api.js";
import { h } from "../dom.js";
import { cancelButton, pauseButton, removeButton, runButton } from "../parts/actions.js";
import { durations } from "../parts/durations.js";
import { graph } from "../parts/graph.js";
import { errorsOnly, graphLink, history } from "../parts/history.js";
import { POLICIES } from "../parts/policies.js";
import { badge, look, message } from "../parts/status.js";
import { card, count, facts, heading, json, nextTimes, pager, when } from "../parts/widgets.js";
import { href } from "../route.js";
import { dateTime, duration } from "../time.js";

const PAGE = 20;
const MOST_IN_PROGRESS = 20;

function top(job) {
  const filter = (name) =>
    job[name] && h("a.tag", { href: href("jobs", { [name]: job[name] }) }, `${name}: ${job[name]}`);
  return heading(
    job.id,
    [
      badge(job.state),
      job.late_since && badge("late"),
      filter("group"),
      filter("handler"),
      job.is_workflow && h("span.tag", "workflow"),
    ],
    runButton(job, "solid"),
    pauseButton(job),
    mayChange() &&
      !job.why_not_editable &&
      h("a.button", { href: href("edit", { id: job.id }) }, "Edit"),
    !job.why_not_removable && removeButton(job),
  );
}

/** Whether it ran, why it failed and when it runs next. */
function answers({ last_run: last, next_time: next, state, stats, fault }) {
  const errors = stats.failed + stats.panicked + stats.timed_out;
  const tile = (label, tone, value, note) =>
    h("div.tile", { class: tone }, h("span", label), h("strong", value), h("p.muted", note));
  const { label, tone } = look(last?.outcome.kind);
  return [
    h(
      "div.tiles.answers",
      last
        ? tile(
            "Last run",
            tone,
            [label, " ", when(last.started_at)],
            `${dateTime(last.started_at)} · took ${duration(last.duration_ms)}`,
          )
        : tile("Last run", null, "None yet"),
      next
        ? tile("Next run", null, when(next), dateTime(next))
        : tile(
            "Next run",
            null,
            state === "running" ? "Not yet known" : "None",
            `It is ${look(state).label.toLowerCase()}.`,
          ),
      tile(
        "So far",
        null,
        count(stats.runs, "run"),
        `${stats.succeeded.toLocaleString()} succeeded · ${errors.toLocaleString()} failed`,
      ),
    ),
    h(
      "div.faults",
      message(last?.outcome),
      fault && h("p.error", fault),
      state === "orphaned" &&
        h("p.error", "No live node declares this job or has its code, so it can't run."),
    ),
  ];
}

function inProgress(job) {
  const all = [
    ...job.running.map((run) => [run, "running"]),
    ...job.waiting.map((run) => [run, "waiting"]),
  ];
  const item = ([run, state]) =>
    h(
      "li",
      { key: run.run_id },
      h(
        "p.line",
        badge(state),
        h("span", run.trigger_id ? "due " : "requested ", when(run.scheduled_at)),
        job.is_workflow && state === "running" && graphLink(run),
      ),
      cancelButton(run, "small"),
    );
  return card(
    "In progress",
    null,
    all.length
      ? h("ul.list", all.slice(0, MOST_IN_PROGRESS).map(item))
      : h("p.muted", "No run is going or waiting."),
    all.length > MOST_IN_PROGRESS && h("p.muted", `And ${all.length - MOST_IN_PROGRESS} more.`),
  );
}

function schedule({ triggers }) {
  const trigger = (own) =>
    h(
      "div.trigger",
      { key: own.id },
      h("h3", own.description, own.definition.cron && h("code.tag", own.definition.cron)),
      nextTimes(own),
      h("details", h("summary", "Definition"), json(own.definition)),
    );
  return card(
    "Schedule",
    null,
    triggers.length ? triggers.map(trigger) : h("p.muted", "It runs on request only."),
  );
}

function settings(job) {
  const policies = POLICIES.filter(({ name, isMain }) => isMain || name in job.policies).map(
    ({ name, label, usual, choices }) => {
      const value = job.policies[name];
      return [label, value == null ? h("span.muted", usual) : (choices?.[value] ?? value)];
    },
  );
  return card(
    "Settings",
    null,
    facts([
      ...policies,
      ["Runs on", job.scope === "node" ? "Each node" : "One node"],
      [
        "Source",
        job.origin && `${job.origin.source}: ${job.origin.name}, version ${job.origin.version}`,
      ],
      ["Data", job.data != null && json(job.data)],
    ]),
    mayChange() &&
      job.why_not_editable &&
      h("p.muted.note", `This job can't be edited here. It ${job.why_not_editable}.`),
  );
}

function statistics({ stats }, runs) {
  const length = (millis) => millis != null && duration(millis);
  const counts = ["retries", "panicked", "timed_out", "cancelled", "skipped", "misfired"]
    .filter((name) => stats[name])
    .map((name) => [name.replace("_", " "), stats[name].toLocaleString()]);
  return card(
    "Durations",
    null,
    durations(runs),
    h(
      "div.figures",
      facts([
        ["Mean", length(stats.mean_duration_ms)],
        ["Longest", length(stats.max_duration_ms)],
        ...counts,
      ]),
    ),
  );
}

export function job({ id = "" }) {
  const pages = pager("Newer", "Older");
  const drawGraph = graph();

  function steps(own, run) {
    const label = run && [
      run.outcome ? "The last run" : "The run that is going",
      ", from ",
      when(run.started_at),
    ];
    const link = run && h("a", { href: href("workflow", { id: run.run_id }) }, "Open this run");
    return card(
      "Steps",
      run && h("p.line", h("span.muted", label), link),
      drawGraph(run || own),
    );
  }

  return {
    title: id,
    section: "jobs",

    async load({ errors, after }) {
      const own = await get("job", { id });
      const latest = await get("runs", { job: id, limit: PAGE });
      const page =
        errors || after ? await get("runs", { job: id, limit: PAGE, errors, after }) : latest;
      const shown =
        own.is_workflow && (own.running[0] ?? latest.runs.find((run) => run.started_at));
      const run = shown && (await get("workflow-run", { id: shown.run_id }).catch(nullIfMissing));
      return { own, latest, page, run };
    },

    draw: ({ own, latest, page, run }, params) => [
      top(own),
      answers(own),
      h("div.strip", inProgress(own)),
      own.is_workflow && steps(own, run),
      h("div.columns", schedule(own), statistics(own, latest.runs)),
      h("div.settings", settings(own)),
      card(
        "History",
        errorsOnly(params),
        history(page.runs, params, { isWorkflow: own.is_workflow }),
        pages(page.next),
      ),
    ],
  };
}
