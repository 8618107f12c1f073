//! `show`, `pause`, `resume` and `remove`.

use scheduler_console::__json::{
    ActiveRun, JobDetail, RunRef, StatsView, StepView, TriggerView, why_not_removable,
};
use scheduler_runtime::{JobInfo, RunFilter, RunId, RunRecord};
use serde_json::{Value, json};

use super::{Context, Ending, jobs, pending};
use crate::exit::{Exit, Failure};
use crate::text::time::{Clock, length, local};
use crate::text::{Text, count, outcome, step};

/// How many waiting runs `show` lists. A backfill may have thousands.
const MOST_WAITING: usize = 20;

pub(super) async fn find(context: &Context, id: &str) -> Result<JobInfo, Failure> {
    let job = context.scheduler.job(id).await?;
    if let Some(job) = job {
        return Ok(job);
    }
    let mut failure = Failure::not_found(format!("there is no job {id:?}"));
    // The hint isn't worth another kind of failure.
    if pending::has_any(context, id).await.unwrap_or(false) {
        failure.detail = "A run with that id hasn't ended; `scheduler pending` lists it.".into();
    }
    Err(failure)
}

pub(super) async fn show(context: &Context, id: &str) -> Ending {
    let (job, clock) = (find(context, id).await?, context.clock());
    let history = context.scheduler.runs(RunFilter::new().job(id)).await?;
    let is_last = |run: &RunRecord| {
        run.started_at().is_some() && run.started_at() == job.stats().last_started_at()
    };
    let last_id = history.into_iter().find(is_last).map(|run| run.info().run_id());
    context.output.answer(&JobDetail::new(&job, clock.now), |job| describe(job, last_id, clock))?;
    Ok(Exit::Done)
}

pub(super) async fn pause(context: &Context, id: &str) -> Ending {
    context.scheduler.pause(id).await?;
    let job = find(context, id).await?;
    let more = if job.running().is_empty() { "" } else { " What is running carries on." };
    tell(context, &job, format!("Paused {id}.{more}"))
}

pub(super) async fn resume(context: &Context, id: &str) -> Ending {
    context.scheduler.resume(id).await?;
    let job = find(context, id).await?;
    if job.is_paused() {
        context.output.warn("the job stays paused for as long as its group or the scheduler is");
    }
    let next = job.next_time().map(|at| format!(" It next runs at {}.", context.clock().both(at)));
    tell(context, &job, format!("Resumed {id}.{}", next.unwrap_or_default()))
}

pub(super) async fn pause_trigger(context: &Context, id: &str, trigger: &str) -> Ending {
    context.scheduler.pause_trigger(id, trigger).await?;
    tell(context, &find(context, id).await?, format!("Paused trigger {trigger} of {id}."))
}

pub(super) async fn resume_trigger(context: &Context, id: &str, trigger: &str) -> Ending {
    context.scheduler.resume_trigger(id, trigger).await?;
    let job = find(context, id).await?;
    if job.is_paused() {
        context.output.warn("the trigger won't fire for as long as its job is paused");
    }
    tell(context, &job, format!("Resumed trigger {trigger} of {id}."))
}

pub(super) async fn remove(context: &Context, id: &str) -> Ending {
    if let Some(why) = why_not_removable(&find(context, id).await?) {
        return Err(Failure::invalid(format!("job {id:?} {why}")));
    }
    context.scheduler.remove(id).await?;
    context.output.answer(&json!({}), |_| Text::of(format!("Removed {id}.")))?;
    Ok(Exit::Done)
}

fn tell(context: &Context, job: &JobInfo, line: String) -> Ending {
    context.output.answer(&JobDetail::new(job, context.clock().now), |_| Text::of(line))?;
    Ok(Exit::Done)
}

fn describe(job: &JobDetail, last_id: Option<RunId>, clock: Clock) -> Text {
    let JobDetail { summary, stats, .. } = job;
    let last = summary.last_run.as_ref();
    let due = |run: &RunRef| format!("{}, due {}", run.run_id, clock.relative(run.scheduled_at));
    let active = |run: &ActiveRun| format!("{}\n{}", due(&run.info), progress(run, clock));
    let first_waiting = &job.waiting[..job.waiting.len().min(MOST_WAITING)];
    let unlisted = job.waiting.len() - first_waiting.len();
    let is_error_in_outcome = last.is_some_and(|run| {
        run.outcome.message == stats.last_error || run.outcome.kind == "timed_out"
    });
    let mut text = Text::fields([
        ("Job", Some(summary.id.clone())),
        ("State", Some(jobs::state(summary))),
        ("Fault", job.fault.clone()),
        ("Schedule", Some(summary.schedule.clone())),
        ("Next run", summary.next_time.map(|at| clock.both(at))),
        (
            "Last run",
            last.map(|run| {
                format!("{}, took {}", clock.both(run.started_at), length(run.duration_ms))
            }),
        ),
        ("Outcome", last.map(|run| outcome(&run.outcome))),
        ("Run id", last_id.map(|id| id.to_string())),
        ("Last error", stats.last_error.clone().filter(|_| !is_error_in_outcome)),
        ("Success due", summary.success_due_at.map(|at| clock.both(at))),
        (
            "Backfill",
            (job.backfill_runs > 0).then(|| format!("{} to go", count(job.backfill_runs, "run"))),
        ),
        ("Running", lines(&job.running, active)),
        ("Waiting", lines(first_waiting, due)),
        (
            "",
            (unlisted > 0).then(|| format!("and {unlisted} more, which `scheduler pending` lists")),
        ),
        ("Counts", counts(stats)),
        ("Group", summary.group.clone()),
        ("Handler", summary.handler.clone()),
        ("Runs on", (job.scope == "broadcast").then(|| "every live node, as one run".into())),
        (
            "Source",
            summary
                .origin
                .as_ref()
                .map(|own| format!("{}, object {}, version {}", own.source, own.id, own.version)),
        ),
        ("Steps", lines(&job.steps, step_line)),
        ("Policies", serde_json::to_string(&job.policies).ok().filter(|own| own != "{}")),
        ("Data", job.data.as_ref().map(Value::to_string)),
        ("Metadata", (!job.metadata.is_empty()).then(|| json!(job.metadata).to_string())),
    ]);
    for TriggerView { id, description, is_paused, next_times, .. } in &job.triggers {
        let times = lines(next_times, |at| format!("{} {}", at.format("%a"), local(*at)));
        text.paragraph(Text::fields([
            (&*format!("Trigger {id}"), Some(description.clone())),
            ("", is_paused.then(|| "paused".into())),
            ("", times),
        ]));
    }
    text
}

/// A run's attempt, node, next attempt and last error.
fn progress(run: &ActiveRun, clock: Clock) -> String {
    let attempt = run.attempt;
    let on =
        |words: &str| run.node.as_ref().map(|node| format!("{words} {node}")).unwrap_or_default();
    let mut text = match run.next_attempt_at {
        Some(at) => {
            format!("  attempt {attempt} is due at {}{}", clock.both(at), on("; the last was on"))
        }
        None if run.state == "node_lost" => {
            format!(
                "  attempt {attempt}{}, which is lost; it waits for a node to recover it",
                on(" was on")
            )
        }
        None => format!("  attempt {attempt}{}", on(" on")),
    };
    if run.is_cancelling {
        text += "; it is asked to stop";
    }
    run.last_error.iter().fold(text, |text, error| format!("{text}\n  last error: {error}"))
}

fn lines<T>(items: &[T], line: impl Fn(&T) -> String) -> Option<String> {
    (!items.is_empty()).then(|| items.iter().map(line).collect::<Vec<_>>().join("\n"))
}

fn step_line(own: &StepView) -> String {
    let kind = step::kind(own).map(|kind| format!(" ({kind})")).unwrap_or_default();
    match own.after.is_empty() {
        true => format!("{}{kind}", own.name),
        false => format!("{}{kind}, after {}", own.name, own.after.join(", ")),
    }
}

fn counts(stats: &StatsView) -> Option<String> {
    let counts = [
        (stats.succeeded, "succeeded"),
        (stats.failed, "failed"),
        (stats.panicked, "panicked"),
        (stats.timed_out, "timed out"),
        (stats.cancelled, "cancelled"),
        (stats.skipped, "skipped"),
        (stats.misfired, "misfired"),
    ];
    let told = counts.iter().filter(|(count, _)| *count > 0);
    let told: Vec<_> = told.map(|(count, what)| format!("{count} {what}")).collect();
    (!told.is_empty()).then(|| told.join(", "))
}
