//! Recent and coming runs, of the jobs that most deserve a look.

use axum::Json;
use axum::extract::State;
use scheduler_runtime::chrono::{DateTime, TimeDelta, Utc};
use scheduler_runtime::{Error, JobFilter, JobInfo, JobState, RunFilter, RunId, Scheduler};
use serde::{Deserialize, Serialize};

use crate::Console;
use crate::json::{ActiveRun, JobSummary, OutcomeView, late};
use crate::problem::{Answer, Problem, Query};

const LANES: usize = 16;
/// How many jobs of one kind get a lane before the next kind has its turn.
const LANES_OF_A_KIND: usize = 5;
/// How many runs a lane has on each side of now.
const RUNS: usize = 100;
const LONGEST_SECONDS: u32 = 31 * 86_400;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Span {
    past: Option<u32>,
    ahead: Option<u32>,
}

#[derive(Serialize)]
pub(super) struct Timeline {
    from: DateTime<Utc>,
    now: DateTime<Utc>,
    to: DateTime<Utc>,
    lanes: Vec<Lane>,
}

#[derive(Serialize)]
struct Lane {
    job: JobSummary,
    runs: Vec<Bar>,
    has_earlier: bool,
    complete_since: Option<DateTime<Utc>>,
    running: Vec<ActiveRun>,
    coming: Vec<DateTime<Utc>>,
    has_later: bool,
}

#[derive(Serialize)]
struct Bar {
    run_id: RunId,
    started_at: Option<DateTime<Utc>>,
    ended_at: DateTime<Utc>,
    outcome: &'static str,
}

pub(super) async fn timeline(
    State(console): State<Console>,
    Query(span): Query<Span>,
) -> Answer<Timeline> {
    let length = |seconds: Option<u32>| match seconds.unwrap_or(3600) {
        seconds @ ..=LONGEST_SECONDS => Ok(TimeDelta::seconds(seconds.into())),
        _ => Err(Problem::invalid("`past` and `ahead` are seconds, of 31 days at most")),
    };
    let (scheduler, now) = (&console.scheduler, console.scheduler.now());
    let (from, to) = (now - length(span.past)?, now + length(span.ahead)?);
    let mut lanes = Vec::new();
    for job in choose_jobs(scheduler, from, now, to).await? {
        let filter = RunFilter::new().job(job.id()).since(from).limit(RUNS);
        let mut runs = bars(scheduler, filter.clone()).await?;
        let last = runs.get(RUNS - 1).map(|last| (last.ended_at, last.run_id));
        // A frequent job's older failures matter more than the runs around them.
        if let Some((ended_at, run)) = last {
            runs.extend(bars(scheduler, filter.errors_only().before(ended_at, run)).await?);
        }
        let complete_since = last.map(|(ended_at, _)| ended_at);
        let due = job.triggers().iter().filter(|own| own.next_time().is_some_and(|at| at <= to));
        let mut coming: Vec<_> =
            due.flat_map(|own| own.next_times(RUNS + 1)).filter(|at| *at <= to).collect();
        coming.sort();
        let (has_earlier, has_later) = (last.is_some(), coming.len() > RUNS);
        coming.truncate(RUNS);
        let running = job.run_statuses().iter().take(RUNS).map(Into::into).collect();
        let job = JobSummary::new(&job, now);
        lanes.push(Lane { job, runs, has_earlier, complete_since, running, coming, has_later });
    }
    lanes.sort_by(|a, b| a.job.order().cmp(&b.job.order()));
    Ok(Json(Timeline { from, now, to, lanes }))
}

async fn bars(scheduler: &Scheduler, filter: RunFilter) -> Result<Vec<Bar>, Error> {
    let page = scheduler.runs(filter).await?;
    let bars = page.runs().iter().map(|run| Bar {
        run_id: run.info().run_id(),
        started_at: run.started_at(),
        ended_at: run.ended_at(),
        outcome: OutcomeView::from(run.outcome()).kind,
    });
    Ok(bars.collect())
}

/// Those that are failing, late or running, then those that are due, then those that ran last.
async fn choose_jobs(
    scheduler: &Scheduler,
    from: DateTime<Utc>,
    now: DateTime<Utc>,
    to: DateTime<Utc>,
) -> Result<Vec<JobInfo>, Error> {
    let (all, mut jobs) = (JobFilter::new, Vec::<JobInfo>::new());
    let first = scheduler.jobs(all().limit(LANES)).await?;
    if first.next_page().is_none() {
        return Ok(first.into_iter().collect());
    }
    let urgent = [all().failing(), late(all(), now), all().state(JobState::Running)];
    let filters = urgent.map(|filter| filter.limit(LANES_OF_A_KIND));
    for filter in filters.into_iter().chain([all().due_before(to).limit(LANES)]) {
        for job in scheduler.jobs(filter).await? {
            if jobs.len() < LANES && jobs.iter().all(|other| other.id() != job.id()) {
                jobs.push(job);
            }
        }
    }
    let latest = scheduler.runs(RunFilter::new().limit(RUNS)).await?;
    let mut seen = Vec::new();
    for id in
        latest.runs().iter().filter(|run| run.ended_at() >= from).map(|run| run.info().job_id())
    {
        if jobs.len() < LANES && !seen.contains(&id) && jobs.iter().all(|other| other.id() != id) {
            seen.push(id);
            jobs.extend(scheduler.job(id).await?);
        }
    }
    Ok(jobs)
}
