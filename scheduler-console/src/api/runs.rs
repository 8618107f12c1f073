//! The history, and single runs.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use scheduler_runtime::RunId;
use serde::Deserialize;

use super::jobs::{given, page_size};
use super::run_search::RunSearch;
use crate::Console;
use crate::json::{
    LogView, Requested, RunDetail, RunList, WorkflowRunView, no_such_run, parse_cursor,
};
use crate::problem::{Answer, Problem, Query};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Which {
    pub id: RunId,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LogSearch {
    id: RunId,
    #[serde(default)]
    after: String,
}

pub(super) async fn list(
    State(console): State<Console>,
    Query(own): Query<RunSearch>,
) -> Answer<RunList> {
    let mut filter = own.filter(console.scheduler.now())?.limit(page_size(own.limit)?);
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

pub(super) async fn logs(
    State(console): State<Console>,
    Query(LogSearch { id, after }): Query<LogSearch>,
) -> Answer<LogView> {
    let from = given(after).map(|position| position.parse()).transpose();
    let from = from.map_err(|_| Problem::invalid("`after` takes the `next` of the page before"))?;
    Ok(Json((&console.scheduler.logs(id, from.unwrap_or_default()).await?).into()))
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
    tracing::info!(run = %id, "the console retried a run");
    Ok((StatusCode::ACCEPTED, Json((&handle).into())))
}
