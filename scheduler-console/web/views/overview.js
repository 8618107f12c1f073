// What someone on call looks at first: what is wrong, and then what has run and will.

import { get, mayChange } from "../api.js";
import { h } from "../dom.js";
import { jobButtons } from "../parts/actions.js";
import { badge, icon, message } from "../parts/status.js";
import { SPANS, fittingSpan, timeline } from "../parts/timeline.js";
import { card, count, empty, jobLink, when } from "../parts/widgets.js";
import { href, hrefWith } from "../route.js";
import { duration, now, span, viewerZone } from "../time.js";

const loadTimeline = (name) => get("timeline", { past: SPANS[name], ahead: SPANS[name] / 2 });

function verdict({ jobs, failing, late, health }) {
  const are = (number, state) =>
    number > 0 && `${count(number, "job")} ${number === 1 ? "is" : "are"} ${state}`;
  const faults = [
    are(failing.count, "failing"),
    are(late.count, "late"),
    are(health.unreadable_jobs, "unreadable"),
  ].filter(Boolean);
  const tone = failing.count ? "bad" : faults.length ? "warn" : "good";
  return h(
    "h1.verdict",
    h("span.mark", { class: tone }, icon(faults.length ? "warning" : "check")),
    faults.join(", ") || (jobs ? "No job is failing or late" : "There are no jobs yet"),
  );
}

function tiles({ jobs, failing, late, running, paused, health }) {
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
    tile("Running", running.count, "busy", { state: "running" }),
    tile("Paused", paused.count, "warn", { state: "paused" }),
    tile("All jobs", jobs),
    h(
      "a.tile",
      {
        href: href("nodes"),
        class: health.lag_ms > 5000 && "warn",
        title: "How far behind the scheduler is",
      },
      h("span", "Lag"),
      h("strong", duration(health.lag_ms)),
    ),
  );
}

function trouble(job) {
  const last = job.is_failing && job.last_run;
  const notes = [
    last && ["ran ", when(last.started_at)],
    job.late_since && `due for ${span(now() - new Date(job.late_since))}`,
    job.next_time && !job.late_since && ["next ", when(job.next_time)],
  ].filter(Boolean);
  return h(
    "li",
    { key: job.id },
    h(
      "div",
      h(
        "p.line",
        jobLink(job.id),
        last && badge(last.outcome.kind),
        job.late_since && badge("late"),
        job.state !== "scheduled" && badge(job.state),
        h(
          "span.muted",
          notes.map((note, index) => [index > 0 && " · ", note]),
        ),
      ),
      last && message(last.outcome),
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

function attention({ failing, late }) {
  const jobs = new Map([...failing.jobs, ...late.jobs].map((job) => [job.id, job]));
  const links = [rest(failing, "failing", { failing: true }), rest(late, "late", { late: true })];
  return (
    jobs.size > 0 &&
    card("Needs attention", h("div.actions", links), h("ul.list", [...jobs.values()].map(trouble)))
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

export function overview() {
  let usualSpan;
  return {
    title: "Overview",
    section: "",

    async load(params) {
      const summary = await get("overview");
      const isChosen = Object.hasOwn(SPANS, params.span);
      if (!isChosen) usualSpan ??= fittingSpan(await loadTimeline("7d"));
      const shown = isChosen ? params.span : usualSpan;
      return { summary, shown, picture: await loadTimeline(shown) };
    },

    draw({ summary, shown, picture }) {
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
        verdict(summary),
        tiles(summary),
        attention(summary),
        summary.jobs === 0
          ? empty(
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
              h(
                "div.columns",
                sample("Running now", summary.running, "running"),
                sample("Paused", summary.paused, "paused"),
              ),
            ],
      ];
    },
  };
}
