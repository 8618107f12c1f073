//! The history, and single runs.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use scheduler_runtime::{RunFilter, RunId};
use serde::Deserialize;

use super::jobs::{given, page_size};
use crate::Console;
use crate::json::{Requested, RunDetail, RunList, WorkflowRunView, no_such_run, parse_cursor};
use crate::problem::{Answer, Problem, Query};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Which {
    pub id: RunId,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Search {
    job: String,
    errors: bool,
    after: String,
    limit: Option<usize>,
}

pub(super) async fn list(
    State(console): State<Console>,
    Query(own): Query<Search>,
) -> Answer<RunList> {
    let filter = RunFilter::new().limit(page_size(own.limit)?);
    let mut filter = given(own.job).into_iter().fold(filter, RunFilter::job);
    if own.errors {
        filter = filter.errors_only();
    }
    if let Some(cursor) = given(own.after) {
        let (ended_at, run) = parse_cursor(&cursor).map_err(Problem::invalid)?;
        filter = filter.before(ended_at, run);
    }
    Ok(Json((&console.scheduler.runs(filter).await?).into()))
}

pub(super) async fn show(
    State(console): State<Console>,
    Query(Which { id }): Query<Which>,
) -> Answer<RunDetail> {
    let run = RunDetail::find(&console.scheduler, id).await?;
    run.map(Json).ok_or_else(|| Problem::not_found(no_such_run(id)))
}

pub(super) async fn workflow_run(
    State(console): State<Console>,
    Query(Which { id }): Query<Which>,
) -> Answer<WorkflowRunView> {
    let missing = || {
        Problem::not_found(format!(
            "{id} is not a workflow's run that has started and is still kept"
        ))
    };
    Ok(Json(WorkflowRunView::find(&console.scheduler, id).await?.ok_or_else(missing)?))
}

pub(super) async fn cancel(
    State(console): State<Console>,
    Query(Which { id }): Query<Which>,
) -> Result<StatusCode, Problem> {
    console.scheduler.cancel(id).await?;
    tracing::info!(run = %id, "the console cancelled a run");
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn retry(
    State(console): State<Console>,
    Query(Which { id }): Query<Which>,
) -> Result<(StatusCode, Json<Requested>), Problem> {
    let handle = console.scheduler.retry(id).await?;
    tracing::info!(run = %id, "the console retried a workflow's run");
    Ok((StatusCode::ACCEPTED, Json((&handle).into())))
}
