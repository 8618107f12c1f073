//! Steps that note when they start, and short ways to say what a run came to.

use scheduler_runtime::serde_json::Value;
use scheduler_runtime::{
    CancelReason, FinishedRun, Job, JobContext, Outcome, PendingRunFilter, RunHandle, RunId,
    SkipReason, State, Step, StepState, Store, WorkflowRun,
};
use tokio::time::sleep;

pub use crate::rig::*;

pub const REQUESTED: Outcome = Outcome::Cancelled(CancelReason::Requested);

/// A step whose body is told how many of its attempts came before. `after` is parted by spaces.
pub fn doing<Fut>(
    name: &str,
    after: &str,
    body: impl Fn(JobContext, usize) -> Fut + Send + Sync + 'static,
) -> Step
where
    Fut: Future<Output = anyhow::Result<()>> + Send + 'static,
{
    let handler = move |ctx: JobContext, State(log): State<Log>| {
        let earlier = log.note(&ctx);
        body(ctx, earlier)
    };
    Step::new(name, handler).after(after.split_whitespace())
}

/// A step that lasts this many seconds, and takes no notice of cancellation.
pub fn step(name: &str, after: &str, seconds: f64) -> Step {
    flaky(name, after, seconds, 0)
}

/// As `step`, but it fails with "no" the first few times.
pub fn flaky(name: &str, after: &str, seconds: f64, failures: usize) -> Step {
    doing(name, after, move |_, earlier| async move {
        if seconds > 0.0 {
            sleep(secs(seconds)).await;
        }
        anyhow::ensure!(earlier >= failures, "no");
        Ok(())
    })
}

/// A step that waits to be cancelled the first time, and succeeds at once from then on.
pub fn hanging(name: &str, after: &str) -> Step {
    doing(name, after, |ctx, earlier| async move {
        if earlier == 0 { Err(ctx.cancelled().await.into()) } else { Ok(()) }
    })
}

/// The step `plan`, whose output is this.
pub fn listing(output: Value) -> Step {
    Step::new("plan", move |ctx: JobContext| {
        ctx.set_output(&output);
        async {}
    })
}

/// For a further node of a store. No notification is sent in virtual time.
pub fn node(name: &'static str) -> impl Fn(Store) -> Store {
    move |store| store.poll_interval(secs(1.0)).lease(secs(30.0)).node_name(name)
}

pub fn workflow(steps: impl IntoIterator<Item = Step>) -> Job {
    Job::workflow("w", steps)
}

/// `a` lasts a second; then comes `b`, beside `c`, which lasts two; then `d` lasts one.
pub fn diamond(b: Step) -> Job {
    workflow([step("a", "", 1.0), b.after(["a"]), step("c", "a", 2.0), step("d", "b c", 1.0)])
}

impl Rig {
    /// Adds or replaces the workflow, and asks for a run.
    pub async fn begin(&self, job: Job) -> RunHandle {
        self.replace(job).await.unwrap();
        self.run_now("w").await.unwrap()
    }

    pub async fn run(&self, job: Job) -> FinishedRun {
        self.begin(job).await.await
    }

    pub async fn output(&self, run: &FinishedRun, step: &str) -> Value {
        self.view(id(run)).await.step(step).unwrap().output().unwrap().clone()
    }

    /// Each start as `name@seconds`, in the order of time and then of name.
    pub fn timeline(&self) -> String {
        let mut starts = self.log.all();
        starts.sort_by_key(|start| (start.elapsed, start.job.clone()));
        let show = |start: &Start| format!("{}@{}", start.job, start.elapsed.as_secs_f64());
        starts.iter().map(show).collect::<Vec<_>>().join(" ")
    }

    pub async fn view(&self, run: RunId) -> WorkflowRun {
        self.workflow_run(run).await.unwrap().unwrap()
    }

    /// A step's items in all, and those that are active, have succeeded and have failed.
    pub async fn item_counts(&self, run: RunId, step: &str) -> [usize; 4] {
        let items = self.view(run).await.step(step).unwrap().items().unwrap();
        [items.total(), items.active(), items.succeeded(), items.failed()]
    }

    pub async fn step_id(&self, run: RunId, step: &str) -> RunId {
        self.view(run).await.step(step).unwrap().run_id()
    }

    /// How many runs haven't ended, steps and items included.
    pub async fn unended(&self) -> usize {
        self.pending_runs(PendingRunFilter::new()).await.unwrap().runs().len()
    }

    /// Each step as `name:state`.
    pub async fn states(&self, run: RunId) -> String {
        let view = self.view(run).await;
        let states = view.steps().iter().map(|own| format!("{}:{}", own.name(), word(own.state())));
        states.collect::<Vec<_>>().join(" ")
    }
}

fn word(state: &StepState) -> &'static str {
    match state {
        StepState::Pending => "pending",
        StepState::Waiting => "waiting",
        StepState::Running => "running",
        StepState::Ended(Outcome::Succeeded) => "ok",
        StepState::Ended(Outcome::Failed(_)) => "failed",
        StepState::Ended(Outcome::Panicked(_)) => "panicked",
        StepState::Ended(Outcome::TimedOut) => "timed_out",
        StepState::Ended(Outcome::Cancelled(_)) => "cancelled",
        StepState::Ended(Outcome::Skipped(SkipReason::EarlierStepFailed)) => "blocked",
        StepState::Ended(Outcome::Skipped(SkipReason::BranchNotTaken)) => "not_taken",
        StepState::Ended(Outcome::Skipped(SkipReason::WorkflowStopped)) => "stopped",
        StepState::Ended(Outcome::Skipped(SkipReason::Vetoed(_))) => "vetoed",
        other => panic!("{other:?}"),
    }
}

pub fn id(run: &FinishedRun) -> RunId {
    run.info().run_id()
}
