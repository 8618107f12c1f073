//! The traits that programs may rely on. Losing one fails the build.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::str::FromStr;

use scheduler_runtime::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

macro_rules! all_are {
    ({$($bound:tt)*} $($name:ty),* $(,)?) => {
        const _: fn() = || {
            fn is<T: Debug + Send + Sync + Unpin + 'static + $($bound)*>() {}
            $(is::<$name>();)*
        };
    };
}

all_are!({} Events, Next, PostgresSubscriber, RedisSubscriber, RunHandle, SchedulerBuilder, Source, TaskHandle<()>);
all_are!({Clone}
    Blocking<fn()>, Clock, Health, Job, JobContext, JobInfo, JobPage, RunPage, Scheduler, ShutdownReport,
    SourceObject, Step, StepRun, Store, TriggerInfo, WorkflowRun,
);
all_are!({Clone + PartialEq} Mode, Trigger);
all_are!({Clone + Eq}
    Calendar, Data<u8>, Event, Failure, FinishedRun, HandledPlan, JobFilter, JobStats, NodeInfo, Notification, Origin,
    Outcome, Policies, RunFilter, RunRecord, SkipReason, State<u8>, StepInfo, StepState, TriggerContext,
);
all_are!({Clone + Eq + Hash} Cron, RunInfo);
all_are!({Copy + Eq + Hash} Advance, CancelReason, ErrorKind, JobChange, JobState);
all_are!({Copy + Eq + Hash + Display + FromStr} Days, Dialect, Misfire, Overlap, Recovery, RunId, Scope, Window, Zone);
all_are!({Serialize + DeserializeOwned} Cron, Dialect, Policies, RunId, Trigger, Zone);
all_are!({Clone + std::error::Error} Cancelled, Error, ParseError, TriggerError);

/// An axum handler or a spawned task can make any call.
const _: fn(&Scheduler, &JobContext, Job, RunId, &mut sqlx::PgTransaction<'_>) =
    |scheduler, ctx, job, run, tx| {
        fn is_send(_: impl IntoFuture<IntoFuture: Send>) {}
        is_send(async {
            Scheduler::attach(Store::open_existing("").await?).await?;
            Scheduler::builder().store(Store::open("").await?).start().await?;
            Scheduler::run().await?;
            scheduler.add(job.clone()).await?;
            scheduler.add_all([job.clone()]).await?;
            scheduler.add_in(tx, job.clone()).await?;
            scheduler.replace(job.clone()).await?;
            scheduler.replace_in(tx, job).await?;
            scheduler.remove_in(tx, "").await?;
            scheduler.remove("").await?;
            scheduler.pause("").await?;
            scheduler.resume_group("").await?;
            scheduler.add_trigger("", Trigger::at(scheduler.now())).await?;
            scheduler.remove_trigger("", "").await?;
            scheduler.run_now_with("", ()).await?.await;
            scheduler.cancel(run).await?;
            scheduler.retry(run).await?;
            scheduler.workflow_run(run).await?;
            scheduler.poll_source("").await?;
            scheduler.job("").await?;
            scheduler.job_in(tx, "").await?;
            scheduler.fast_forward(Default::default()).await?;
            scheduler.jobs(JobFilter::new()).await?;
            scheduler.count_jobs(JobFilter::new()).await?;
            scheduler.runs(RunFilter::new()).await?;
            scheduler.nodes().await?;
            scheduler.handlers().await?;
            scheduler.health().await;
            scheduler.events().recv().await;
            ctx.output_of::<u8>("").await?;
            ctx.inputs::<u8>().await?;
            ctx.cancelled().await;
            scheduler.shutdown_signal()?.await;
            scheduler.shutdown().await.into_result()
        });
    };
