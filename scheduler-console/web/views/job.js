import { get, mayChange, nullIfMissing } from "../api.js";
import { h } from "../dom.js";
import { notes } from "../history-entry.js";
import { cancelButton, pauseButton, removeButton, runButton, triggerButton } from "../parts/actions.js";
import {
  isBetweenAttempts,
  jobKinds,
  markAsWaiting,
  nextTry,
  notesLine,
  progress,
  runKind,
} from "../parts/active-run.js";
import { backfillButton, backfillNotice } from "../parts/backfill.js";
import { durations } from "../parts/durations.js";
import { graph } from "../parts/graph.js";
import { hasNoLiveNode, noLiveNodeNotice } from "../parts/health.js";
import { errorsOnly, graphLink, history, loadHistory } from "../parts/history.js";
import { drawJobless, loadJobless } from "../parts/jobless.js";
import { POLICIES, policyTexts } from "../parts/policies.js";
import { badge, earlierError, isError, look, message } from "../parts/status.js";
import { card, count, facts, heading, json, nextTimes, pager, runLink, when } from "../parts/widgets.js";
import { href } from "../route.js";
import { refresh } from "../screen.js";
import { dateTime, duration } from "../time.js";

const PAGE = 20;
const MOST_IN_PROGRESS = 20;
const RUNS_ON = { node: "Each node", broadcast: "Every live node, as one run" };

/** A broadcast job has no steps, but each of its runs has one. */
const hasGraph = (job) => job.is_workflow || job.scope === "broadcast";

function top(job) {
  const filter = (name) =>
    job[name] && h("a.tag", { href: href("jobs", { [name]: job[name] }) }, `${name}: ${job[name]}`);
  return heading(
    job.id,
    [
      jobKinds(job).map(badge),
      job.is_failing && badge("failing"),
      filter("group"),
      filter("handler"),
      job.is_workflow && h("span.tag", "workflow"),
      job.scope === "broadcast" && h("span.tag", "broadcast"),
    ],
    runButton(job, "solid"),
    pauseButton(job),
    mayChange() &&
      !job.why_not_editable &&
      h("a.button", { href: href("edit", { id: job.id }) }, "Edit"),
    !job.why_not_removable && removeButton(job),
  );
}

const errorCount = (stats) => stats.failed + stats.panicked + stats.timed_out;

/** Whether it ran, why it failed and when it runs next. */
function answers(job, hasNoNode) {
  const { last_run: last, next_time: next, active_run: run, state, stats, fault } = job;
  const errors = errorCount(stats);
  const tile = (label, tone, value, note) =>
    h("div.tile", { class: tone }, h("span", label), h("strong", value), h("p.muted", note));
  const { label, tone } = look(last?.outcome.kind);
  function coming() {
    const note = (at) => (hasNoNode ? "It needs a live node." : at && dateTime(at));
    if (isBetweenAttempts(run))
      return tile("Next try", "warn", nextTry(run, job.is_paused), note(run.next_attempt_at));
    if (next) return tile("Next run", null, when(next), note(next));
    const why =
      state === "running" && (hasNoNode || run?.state === "node_lost")
        ? "Its run waits for a node."
        : `It is ${look(state).label.toLowerCase()}.`;
    return tile("Next run", null, state === "running" ? "Not yet known" : "None", why);
  }
  return [
    h(
      "div.tiles.answers",
      last
        ? tile(
            "Last run",
            tone,
            [label, " ", when(last.ended_at)],
            `${dateTime(last.ended_at)} · took ${duration(last.duration_ms)}`,
          )
        : tile("Last run", null, "None yet"),
      coming(),
      tile(
        "So far",
        null,
        count(stats.runs, "run"),
        `${stats.succeeded.toLocaleString()} succeeded · ${errors.toLocaleString()} failed`,
      ),
    ),
    h(
      "div.faults",
      job.is_failing && !isError(last?.outcome)
        ? earlierError("Last error", job.last_error)
        : message(last?.outcome),
      fault && h("p.error", fault),
      job.is_overdue &&
        h("p.error", `It is overdue: a success was expected by ${dateTime(job.success_due_at)}.`),
      state === "orphaned" &&
        h("p.error", "No live node declares this job or has its code, so it can't run."),
    ),
  ];
}

function inProgress(job, hasNoNode) {
  const limits = { isPaused: job.is_paused, attempts: Number(job.policies.retries ?? 0) + 1 };
  const all = [
    ...job.running.map((run) => [run, runKind(run)]),
    ...job.waiting.map((run) => [run, "waiting"]),
  ];
  const item = ([run, state]) =>
    h(
      "li",
      { key: run.run_id },
      h(
        "div",
        h(
          "p.line",
          badge(state),
          h("span", run.trigger_id ? "due " : "requested ", when(run.scheduled_at)),
          notesLine(run.state ? progress(run, limits) : [hasNoNode && "waits for a node"]),
          runLink(run),
          hasGraph(job) && run.state && graphLink(run),
        ),
        run.last_error && h("p.error", run.last_error),
      ),
      cancelButton(run, "small"),
    );
  return card(
    "In progress",
    null,
    all.length
      ? h("ul.list", all.slice(0, MOST_IN_PROGRESS).map(item))
      : h("p.muted", "No run is going or waiting."),
    all.length > MOST_IN_PROGRESS &&
      h(
        "p",
        h(
          "a",
          { href: href("pending", { job: job.id }) },
          `And ${all.length - MOST_IN_PROGRESS} more.`,
        ),
      ),
  );
}

function schedule(job) {
  const { triggers } = job;
  const trigger = (own) =>
    h(
      "div.trigger",
      { key: own.id },
      h(
        "h3",
        own.description,
        own.definition.cron && h("code.tag", own.definition.cron),
        own.is_paused && badge("paused"),
        triggerButton(job, own),
      ),
      nextTimes(own),
      h("details", h("summary", "Definition"), json(own.definition)),
    );
  return card(
    "Schedule",
    backfillButton(job),
    triggers.length ? triggers.map(trigger) : h("p.muted", "It runs on request only."),
  );
}

function settings(job) {
  const texts = policyTexts(job.policies);
  const policies = POLICIES.filter(({ name, isMain }) => isMain || texts[name]).map(
    ({ name, label, usual, choices }) => {
      const value = texts[name].replaceAll("\n", ", ");
      return [label, value ? (choices?.[value] ?? value) : h("span.muted", usual)];
    },
  );
  return card(
    "Settings",
    null,
    facts([
      ...policies,
      ["Success due", job.success_due_at && when(job.success_due_at)],
      ["Runs on", RUNS_ON[job.scope] ?? "One node"],
      [
        "Source",
        job.origin && `${job.origin.source}: ${job.origin.name}, version ${job.origin.version}`,
      ],
      ["Data", job.data != null && json(job.data)],
      ["Metadata", Object.keys(job.metadata).length > 0 && json(job.metadata)],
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

/** Says so where the history ends before the job's counts do, lest it seem that nothing happened. */
function dropped({ stats, last_error: lastError }, { runs, next }, { errors, after }) {
  // The last error may be on a later page, or may be gone, and is worth showing either way.
  const isWhole = !next && !after;
  if (after || (next && errors)) return null;
  const failures = runs.filter((run) => isError(run.outcome)).length;
  const unlisted = errors ? errorCount(stats) - failures : stats.runs - runs.length;
  const missing = isWhole ? unlisted : 0;
  const isErrorShown = runs.some((run) => run.last_error);
  if (missing <= 0 && (isErrorShown || !lastError)) return null;
  const what = count(missing, errors ? "failed run" : "run");
  return h(
    "div.dropped",
    missing > 0 && h("p.muted", `${what} ${missing === 1 ? "is" : "are"} not kept in the history.`),
    !isErrorShown && earlierError("Last error", lastError),
  );
}

export function job({ id = "" }) {
  const pages = pager("Newer", "Older");
  const drawGraph = graph();

  /** The viewer who has chosen a step is reading that run, so a newer one doesn't replace it. */
  async function loadSteps(newest) {
    const own = notes();
    const find = (runId) => runId && get("workflow-run", { id: runId }).catch(nullIfMissing);
    const run = (own.step && (await find(own.run))) || (await find(newest));
    own.run = run?.run_id;
    return run;
  }

  function showLatest() {
    delete notes().step;
    refresh();
  }

  function steps(own, run, newest) {
    const isEarlier = run && run.run_id !== newest;
    const label = run && [
      (isEarlier && "An earlier run") || (run.outcome ? "The last run" : "The run that is going"),
      ", from ",
      when(run.started_at),
    ];
    const link = run && h("a", { href: href("workflow", { id: run.run_id }) }, "Open this run");
    const update = isEarlier && h("button.small", { onclick: showLatest }, "Show the latest");
    return card(
      "Steps",
      run && h("p.line", h("span.muted", label), link, update),
      drawGraph(run || own),
    );
  }

  return {
    title: id,
    section: "jobs",

    async load({ errors, after }) {
      let own;
      try {
        own = await get("job", { id });
      } catch (problem) {
        const jobless = problem.kind === "not_found" && (await loadJobless(id, after));
        if (jobless) return { jobless };
        throw problem;
      }
      const page = await loadHistory({ job: id, limit: PAGE, errors, after });
      const latest = errors || after ? await get("runs", { job: id, limit: PAGE }) : page;
      const newest = (own.running[0] ?? latest.runs.find((run) => run.started_at))?.run_id;
      const run = hasGraph(own) && (await loadSteps(newest));
      const hasNoNode = await hasNoLiveNode();
      if (hasNoNode) markAsWaiting([own.active_run, ...own.running]);
      return { own, latest, page, run, newest, hasNoNode };
    },

    draw({ jobless, own, latest, page, run, newest, hasNoNode }, params) {
      if (jobless) return drawJobless(id, jobless, pages);
      return [
        top(own),
        hasNoNode && noLiveNodeNotice(),
        answers(own, hasNoNode),
        backfillNotice(own),
        h("div.strip", inProgress(own, hasNoNode)),
        (own.is_workflow || run) && steps(own, run, newest),
        h("div.columns", schedule(own), statistics(own, latest.runs)),
        h("div.settings", settings(own)),
        card(
          "History",
          errorsOnly(params),
          (page.runs.length > 0 || !dropped(own, page, params)) && history(page.runs, params),
          dropped(own, page, params),
          pages(page.next),
        ),
      ];
    },
  };
}
