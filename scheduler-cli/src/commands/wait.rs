//! `wait`, and the `--wait` of the commands that ask for a run.

use std::time::Duration;

use clap::Args;
use scheduler_console::__json::{RunView, no_such_run};
use scheduler_runtime::{Error, FinishedRun, Run, RunHandle, RunId};
use serde_json::Value;

use super::{Context, Ending, obstacle, progress};
use crate::arguments::{duration, run_id};
use crate::exit::{Exit, Failure};
use crate::text::time::length;
use crate::text::{Text, outcome};

#[derive(Args)]
pub struct Options {
    /// The run's id
    #[arg(value_parser = run_id)]
    run: RunId,

    /// Stop waiting after this long, such as `90s` or `1h`; the run is left alone
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
}

#[derive(Args)]
pub(super) struct Patience {
    /// Wait for the run to end, and tell its outcome by the exit code
    #[arg(long)]
    pub wait: bool,

    /// Stop waiting after this long, such as `90s` or `1h`; the run is left alone
    #[arg(long, value_name = "DURATION", requires = "wait", value_parser = duration)]
    timeout: Option<Duration>,
}

impl Patience {
    pub async fn follow(&self, context: &Context, handle: RunHandle) -> Ending {
        until_ended(context, handle.run_id(), self.timeout, async { Ok(handle.await) }).await
    }
}

pub(super) async fn wait(context: &Context, Options { run, timeout }: Options) -> Ending {
    // Looked up first, so that however short the timeout, it is never blamed for a run that has
    // ended or never was.
    match context.scheduler.find_run(run).await? {
        None => return Err(Failure::not_found(no_such_run(run))),
        Some(Run::Ended(record)) => return report(context, record.as_ref()),
        Some(Run::Pending(status)) => {
            obstacle::warn(context, obstacle::to_handlers(context, status.handler()).await?);
        }
        Some(_) => {}
    }
    until_ended(context, run, timeout, context.scheduler.wait_for(run)).await
}

async fn until_ended(
    context: &Context,
    id: RunId,
    timeout: Option<Duration>,
    end: impl Future<Output = Result<FinishedRun, Error>>,
) -> Ending {
    context.output.remark(format_args!("Waiting for run {id}."));
    let timeout = timeout.unwrap_or(Duration::MAX);
    let end = async {
        tokio::select! {
            run = end => run,
            never = progress::show(context, id) => match never {},
        }
    };
    let run = tokio::time::timeout(timeout, end).await.map_err(|_| {
        let message = format!("run {id} hasn't ended in {timeout:?}, and is left alone");
        Failure::new(Exit::StillGoing, "still_going", message)
    })??;
    report(context, &run)
}

fn report(context: &Context, run: &FinishedRun) -> Ending {
    context.output.answer(&RunView::from(run), |run| {
        Text::fields([
            ("Outcome", Some(outcome(&run.outcome))),
            ("Took", run.started_at.map(|_| length(run.duration_ms))),
            ("Attempts", (run.attempts > 1).then(|| run.attempts.to_string())),
            ("Output", run.output.as_ref().map(Value::to_string)),
        ])
    })?;
    Ok(run.outcome().into())
}
