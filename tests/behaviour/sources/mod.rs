//! Following a [`Table`]. Its source is called `s`, and is polled every 100 s.

mod floods;
mod health;
mod invalid;
mod isolation;
mod marking;
mod model;
mod nodes;
mod notifications;
mod plans;
mod polls;
mod races;
mod restarts;
mod returning;
mod settings;
mod shutdown;
mod table;

use scheduler_runtime::{
    Event, JobChange, JobContext, JobFilter, Mode, Scheduler, SchedulerBuilder, Source,
    SourceObject, State,
};
use tokio::time::sleep;

use self::table::{Act, Call, OnMark, Table};
use crate::rig::*;

const NEVER: [f64; 0] = [];
const NO_JOBS: [&str; 0] = [];

fn period(seconds: f64) -> Mode {
    Mode::Period(secs(seconds))
}

fn plan(second: f64) -> Mode {
    Mode::Plan(wall(second))
}

fn by_cron(expression: &str) -> Mode {
    Mode::Cron(expression.into())
}

/// For an object whose runs don't matter.
fn yearly() -> Mode {
    by_cron("@yearly")
}

async fn note(ctx: JobContext, State(log): State<Log>) {
    log.note(&ctx);
}

/// Lasts ten seconds, unless it is cancelled.
async fn work(ctx: JobContext, State(log): State<Log>) -> Result<(), String> {
    log.note(&ctx);
    tokio::select! {
        () = sleep(secs(10.0)) => Ok(()),
        why = ctx.cancelled() => Err(why.to_string()),
    }
}

async fn following(source: Source) -> Rig {
    Rig::with(MIDNIGHT, |builder| builder.source(source)).await
}

/// Each job as `id vVERSION`, or as its id if it follows nothing.
async fn versions(scheduler: &Scheduler) -> Vec<String> {
    let page = scheduler.jobs(JobFilter::new()).await.unwrap();
    let describe = |job: &scheduler_runtime::JobInfo| match job.origin() {
        Some(origin) => format!("{} v{}", job.id(), origin.version()),
        None => job.id().to_owned(),
    };
    page.jobs().iter().map(describe).collect()
}

impl Rig {
    /// Another node on the same store.
    fn peer(&self) -> SchedulerBuilder {
        let builder = Scheduler::builder().no_discovery().clock(self.clock.clone());
        builder.state(self.log.clone()).store(self.store.clone().unwrap())
    }

    async fn join(&self, source: Source) -> Scheduler {
        self.peer().source(source).start().await.unwrap()
    }

    async fn poll(&self) {
        self.poll_source("s").await.unwrap();
    }

    /// What has happened to one job since the last look at the events.
    fn changes(&self, id: &str) -> Vec<JobChange> {
        let change = |event| match event {
            Event::JobChanged { job_id, change, .. } if job_id == id => Some(change),
            _ => None,
        };
        self.drain().into_iter().filter_map(change).collect()
    }

    /// What has been reported since the last look at the events, as `source/object: error`.
    fn failures(&self) -> Vec<String> {
        let failure = |event| match event {
            Event::SourceFailed { source, object_id, error, .. } => {
                Some(format!("{source}/{}: {error}", object_id.unwrap_or_default()))
            }
            _ => None,
        };
        self.drain().into_iter().filter_map(failure).collect()
    }
}
