// What someone on call looks at first: what is wrong, and then what has run and will.

import { get, mayChange } from "../api.js";
import { h } from "../dom.js";
import { jobButtons } from "../parts/actions.js";
import { currentError, jobKinds, markAsWaiting, notesLine, progress } from "../parts/active-run.js";
import { activityCard, activityLoader } from "../parts/activity.js";
import { outageTitle } from "../parts/frame.js";
import { headlines, healthReport, jobsAre } from "../parts/health.js";
import { loadCluster, pendingTable } from "../parts/pending.js";
import { badge, icon, isError } from "../parts/status.js";
import { SPANS, fittingSpan, timeline } from "../parts/timeline.js";
import { card, count, empty, jobLink, when } from "../parts/widgets.js";
import { href, hrefWith } from "../route.js";
import { duration, now, span, viewerZone } from "../time.js";

const loadTimeline = (name) => get("timeline", { past: SPANS[name], ahead: SPANS[name] / 2 });

const isLost = (job) => job.active_run?.state === "node_lost";
const hasFailedAttempt = (job) => Boolean(job.active_run?.last_error);

/** The API counts as running the jobs whose runs wait for a retry or a node. */
function atWork({ running, health }) {
  const jobs = running.jobs.filter((job) => (job.active_run?.state ?? "running") === "running");
  const others = running.jobs.length - jobs.length;
  return health.live_nodes === 0 ? { count: 0, jobs: [] } : { count: running.count - others, jobs };
}

/** The API counts a paused orphan only as an orphan. */
function allPaused({ paused, orphaned }) {
  const orphans = orphaned.jobs.filter((job) => job.is_paused);
  return { count: paused.count + orphans.length, jobs: [...paused.jobs, ...orphans] };
}

function verdict({ jobs, failing, late, running, health }, outage) {
  const line = (tone, text) =>
    h(
      "h1.verdict",
      h("span.mark", { class: tone }, icon(tone === "good" ? "check" : "warning")),
      text[0].toUpperCase() + text.slice(1),
    );
  if (outage) return line("bad", outageTitle(outage));
  // All else follows from that.
  if (health.live_nodes === 0) return line("bad", "no node is live");
  const retrying = running.jobs.filter((job) => hasFailedAttempt(job) && !job.is_failing);
  const faults = [
    ...headlines(health),
    jobsAre(failing.count, "failing"),
    jobsAre(late.count, "late"),
    jobsAre(retrying.length, "retrying"),
    running.jobs.some(isLost) && "a run has lost its node",
  ].filter(Boolean);
  const tone = failing.count || !health.healthy ? "bad" : faults.length ? "warn" : "good";
  return line(
    tone,
    faults.join(", ") || (jobs ? "No job is failing or late" : "There are no jobs yet"),
  );
}

function tiles(summary) {
  const { jobs, failing, late, health } = summary;
  const tile = (label, number, tone, filter) =>
    h(
      "a.tile",
      { key: label, href: href("jobs", filter), class: number > 0 && tone },
      h("span", label),
      h("strong", number.toLocaleString()),
    );
  const unreadable = health.unreadable_jobs;
  return h(
    "div.tiles",
    tile("Failing", failing.count, "bad", { failing: true }),
    tile("Late", late.count, "warn", { late: true }),
    unreadable > 0 && tile("Unreadable", unreadable, "bad", { state: "unreadable" }),
    tile("Running", atWork(summary).count, "busy", { state: "running" }),
    tile("Paused", allPaused(summary).count, "warn", { state: "paused" }),
    tile("All jobs", jobs),
    h(
      "a.tile",
      {
        href: href("nodes"),
        class: health.problems.some(({ kind }) => kind === "lagging") && "bad",
        title: "How far behind the scheduler is",
      },
      h("span", "Lag"),
      h("strong", duration(health.lag_ms)),
    ),
  );
}

function trouble(job, hasNoNode) {
  const { active_run: run } = job;
  const last = job.is_failing && job.last_run;
  const error = currentError(job);
  const isStalled = run && run.state !== "running";
  const notes = [
    last && !run && ["ended ", when(last.ended_at)],
    ...(run ? progress(run, { isPaused: job.is_paused }) : []),
    job.late_since && `due for ${span(now() - new Date(job.late_since))}`,
    job.next_time && !job.late_since && !isStalled && ["next ", when(job.next_time)],
    !isStalled &&
      (job.state === "orphaned"
        ? "waits for a node that has its code"
        : hasNoNode && "waits for a node"),
  ];
  return h(
    "li",
    { key: job.id },
    h(
      "div",
      h(
        "p.line",
        jobLink(job.id),
        last && badge(isError(last.outcome) ? last.outcome.kind : "failing"),
        jobKinds(job).map((kind) => kind !== "scheduled" && badge(kind)),
        notesLine(notes),
      ),
      error && h("p.error", error),
    ),
    jobButtons(job),
  );
}

function rest({ count: all, jobs }, word, filter) {
  return (
    all > jobs.length &&
    h("a", { href: href("jobs", filter) }, `All ${all.toLocaleString()} ${word}`)
  );
}

function attention({ failing, late, running, waiting, orphaned, health }) {
  const hasNoNode = health.live_nodes === 0;
  const troubled = [
    ...failing.jobs,
    ...running.jobs.filter((job) => hasNoNode || isLost(job) || hasFailedAttempt(job)),
    ...late.jobs,
    ...(hasNoNode ? waiting.jobs : []),
    ...orphaned.jobs,
  ];
  const jobs = new Map(troubled.map((job) => [job.id, trouble(job, hasNoNode)]));
  const links = [
    rest(failing, "failing", { failing: true }),
    hasNoNode && rest(running, "interrupted", { state: "running" }),
    rest(late, "late", { late: true }),
    hasNoNode && rest(waiting, "waiting", { state: "waiting" }),
    rest(orphaned, "orphaned", { state: "orphaned" }),
  ];
  return (
    jobs.size > 0 &&
    card("Needs attention", h("div.actions", links), h("ul.list", [...jobs.values()]))
  );
}

function sample(title, own, state) {
  const item = (job) =>
    h(
      "li",
      { key: job.id },
      h("div", jobLink(job.id), h("p.muted", job.schedule)),
      state === "paused" && jobButtons(job),
    );
  const list = own.count ? h("ul.list", own.jobs.map(item)) : h("p.muted", `No job is ${state}.`);
  return card(title, rest(own, state, { state }), list);
}

/** A program that only enqueues has no jobs, however busy it is. */
async function loadEnqueued() {
  const { runs, next } = await get("pending-runs", { limit: 10 });
  return runs.length > 0 && { runs, next, cluster: await loadCluster(runs) };
}

const enqueuedCard = ({ runs, next, cluster }) =>
  card(
    "Waiting and running",
    next && h("a", { href: href("pending") }, "All of them"),
    pendingTable(runs, cluster),
  );

export function overview() {
  const loadActivity = activityLoader();
  let usualSpan;
  return {
    title: "Overview",
    section: "",

    async load(params) {
      const summary = await get("overview");
      const isChosen = Object.hasOwn(SPANS, params.span);
      if (!isChosen) usualSpan ??= fittingSpan(await loadTimeline("7d"));
      const shown = isChosen ? params.span : usualSpan;
      const picture = await loadTimeline(shown);
      if (summary.health.live_nodes === 0) {
        const jobs = Object.values(summary).flatMap((own) => own.jobs ?? []);
        markAsWaiting(jobs.map((job) => job.active_run));
        markAsWaiting(picture.lanes.flatMap(({ job, running }) => [job.active_run, ...running]));
      }
      const enqueued = summary.jobs === 0 && (await loadEnqueued());
      return { summary, shown, picture, enqueued, activity: await loadActivity() };
    },

    draw({ summary, shown, picture, enqueued, activity }, _, outage) {
      const choice = (name) =>
        h("a", { href: hrefWith({ span: name }), "aria-current": name === shown }, name);
      const spans = h(
        "nav.segments",
        { "aria-label": "How far back" },
        Object.keys(SPANS).map(choice),
      );
      const isPart = picture.lanes.length < summary.jobs;
      const part = `${picture.lanes.length} of ${count(summary.jobs, "job")}: those in trouble, running, due or lately run. `;
      const create = mayChange() && h("a.button", { href: href("new") }, "New job");
      return [
        verdict(summary, outage),
        !outage && healthReport(summary.health),
        tiles(summary),
        attention(summary),
        enqueued && enqueuedCard(enqueued),
        summary.jobs === 0 && activity.buckets.some(({ runs }) => runs) && activityCard(activity),
        summary.jobs === 0
          ? !enqueued &&
            empty(
              "Nothing is scheduled",
              "Jobs appear here once the program declares or adds them.",
              create,
            )
          : [
              card(
                "Timeline",
                spans,
                timeline(picture),
                h("p.muted.note", isPart && part, `Times are in ${viewerZone}.`),
              ),
              activityCard(activity),
              h(
                "div.columns",
                sample("Running now", atWork(summary), "running"),
                sample("Paused", allPaused(summary), "paused"),
              ),
            ],
      ];
    },
  };
}
