//! `run`, `retry` and `cancel`: what the nodes are asked to do.

use std::time::Duration;

use clap::Args;
use scheduler_console::__json::{Requested, RunView};
use scheduler_runtime::{JobInfo, JobState, NodeInfo, RunHandle, RunId, StepInfo};
use serde_json::{Value, json};

use super::{Context, Ending, job};
use crate::arguments::duration;
use crate::exit::{Exit, Failure};
use crate::text::time::length;
use crate::text::{Text, outcome};

#[derive(Args)]
pub struct Run {
    /// The job's id
    job: String,

    /// JSON to merge over the job's data, for this run only
    #[arg(long, value_name = "JSON", allow_negative_numbers = true)]
    data: Option<String>,

    #[command(flatten)]
    patience: Patience,
}

#[derive(Args)]
pub struct Retry {
    /// The id of the workflow's run
    #[arg(value_parser = crate::arguments::run_id)]
    run: RunId,

    #[command(flatten)]
    patience: Patience,
}

#[derive(Args)]
struct Patience {
    /// Wait for the run to end, and tell its outcome by the exit code
    #[arg(long)]
    wait: bool,

    /// Stop waiting after this long, such as `90s` or `1h`; the run is left alone
    #[arg(long, value_name = "DURATION", requires = "wait", value_parser = duration)]
    timeout: Option<Duration>,
}

pub(super) async fn run(context: &Context, Run { job, data, patience }: Run) -> Ending {
    // clap would quote the data in its refusal, and data can hold secrets.
    let data = data.map(|text| serde_json::from_str::<Value>(&text)).transpose();
    let data = data.map_err(|error| Failure::invalid(format!("--data is not JSON: {error}")))?;
    // Looked up first, so that no failure after the request can suggest that it wasn't made.
    let obstacle = obstacle(context, &job).await?;
    let handle = match data {
        Some(data) => context.scheduler.run_now_with(&job, data).await?,
        None => context.scheduler.run_now(&job).await?,
    };
    follow(context, handle, obstacle, patience).await
}

pub(super) async fn retry(context: &Context, Retry { run, patience }: Retry) -> Ending {
    let obstacle = match context.scheduler.workflow_run(run).await? {
        Some(run) => obstacle(context, run.info().job_id()).await?,
        None => None,
    };
    follow(context, context.scheduler.retry(run).await?, obstacle, patience).await
}

pub(super) async fn cancel(context: &Context, run: RunId) -> Ending {
    context.scheduler.cancel(run).await?;
    context.output.answer(&json!({}), |_| Text::of(format_args!("Asked run {run} to stop.")))?;
    Ok(Exit::Done)
}

/// Why no live node could run the job.
async fn obstacle(context: &Context, id: &str) -> Result<Option<String>, Failure> {
    let job = job::find(context, id).await?;
    let nodes = context.scheduler.nodes().await?;
    Ok(if nodes.is_empty() {
        Some("no node is live".into())
    } else if job.state() == JobState::Orphaned {
        Some("no live node has this job's code".into())
    } else {
        missing_handler(&job, &nodes).map(|name| format!("no live node has the handler {name:?}"))
    })
}

fn missing_handler<'a>(job: &'a JobInfo, nodes: &[NodeInfo]) -> Option<&'a str> {
    let mut needed =
        job.handler().into_iter().chain(job.steps().iter().filter_map(StepInfo::handler));
    needed.find(|name| !nodes.iter().flat_map(NodeInfo::handlers).any(|own| own == name))
}

async fn follow(
    Context { output, .. }: &Context,
    handle: RunHandle,
    obstacle: Option<String>,
    patience: Patience,
) -> Ending {
    let id = handle.run_id();
    if let Some(obstacle) = obstacle {
        output.warn(format_args!("{obstacle}; the run waits in the store until one can take it"));
    }
    if !patience.wait {
        let turn = if handle.was_queued() { " It waits its turn." } else { "" };
        output.answer(&Requested::from(&handle), |_| {
            Text::of(format_args!("Asked for run {id}.{turn}"))
        })?;
        return Ok(Exit::Done);
    }

    output.remark(format_args!("Waiting for run {id}."));
    let timeout = patience.timeout.unwrap_or(Duration::MAX);
    let run = tokio::time::timeout(timeout, handle).await.map_err(|_| {
        let message = format!("run {id} hasn't ended in {timeout:?}, and is left alone");
        Failure::new(Exit::StillGoing, "still_going", message)
    })?;
    output.answer(&RunView::from(&run), |run| {
        Text::fields([
            ("Outcome", Some(outcome(&run.outcome))),
            ("Took", run.started_at.map(|_| length(run.duration_ms))),
            ("Attempts", (run.attempts > 1).then(|| run.attempts.to_string())),
            ("Output", run.output.as_ref().map(Value::to_string)),
        ])
    })?;
    Ok(run.outcome().into())
}
