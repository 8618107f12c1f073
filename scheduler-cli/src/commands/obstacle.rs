//! Why no live node could take a run that is about to be asked for.

use scheduler_runtime::{JobInfo, JobState, NodeInfo, Run, RunId, StepInfo, WorkflowRun};

use super::Context;
use crate::exit::Failure;

type Obstacle = Result<Option<String>, Failure>;

pub(super) async fn to_job(context: &Context, job: &JobInfo) -> Obstacle {
    let nodes = context.scheduler.nodes().await?;
    if !nodes.is_empty() && job.state() == JobState::Orphaned {
        return Ok(Some("no live node has this job's code".into()));
    }
    let of_steps = job.steps().iter().filter_map(StepInfo::handler);
    Ok(among(&nodes, job.handler().into_iter().chain(of_steps)))
}

pub(super) async fn to_retry(context: &Context, run: &WorkflowRun) -> Obstacle {
    match context.scheduler.job(run.info().job_id()).await? {
        Some(job) => to_job(context, &job).await,
        // An enqueued workflow has no job.
        None => {
            let handlers = run.steps().iter().filter_map(|step| step.definition().handler());
            to_handlers(context, handlers).await
        }
    }
}

/// For the retry of a run that isn't a workflow's.
pub(super) async fn to_rerun(context: &Context, run: RunId) -> Obstacle {
    let Some(Run::Ended(run)) = context.scheduler.find_run(run).await? else { return Ok(None) };
    match context.scheduler.job(run.info().job_id()).await? {
        Some(job) if !run.info().is_enqueued() => to_job(context, &job).await,
        _ => to_handlers(context, run.handler()).await,
    }
}

pub(super) async fn to_handlers<'a>(
    context: &Context,
    handlers: impl IntoIterator<Item = &'a str>,
) -> Obstacle {
    Ok(among(&context.scheduler.nodes().await?, handlers))
}

pub(super) fn among<'a>(
    nodes: &[NodeInfo],
    handlers: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    if nodes.is_empty() {
        return Some("no node is live".into());
    }
    let is_served = |name: &str| nodes.iter().flat_map(NodeInfo::handlers).any(|own| own == name);
    let missing = handlers.into_iter().find(|name| !is_served(name))?;
    Some(format!("no live node has the handler {missing:?}"))
}

pub(super) fn warn(Context { output, .. }: &Context, obstacle: Option<String>) {
    if let Some(obstacle) = obstacle {
        output.warn(format_args!("{obstacle}; the run waits in the store until one can take it"));
    }
}
