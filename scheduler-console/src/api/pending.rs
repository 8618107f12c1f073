//! The list of runs that haven't ended.

use axum::Json;
use axum::extract::State;
use scheduler_runtime::PendingRunFilter;
use serde::Deserialize;

use super::jobs::{given, page_size};
use crate::Console;
use crate::json::{PendingRunList, parse_run_state};
use crate::problem::{Answer, Problem, Query};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Search {
    job: String,
    handler: String,
    group: String,
    state: String,
    after: String,
    limit: Option<usize>,
}

pub(super) async fn list(
    State(console): State<Console>,
    Query(own): Query<Search>,
) -> Answer<PendingRunList> {
    let mut filter = PendingRunFilter::new().limit(page_size(own.limit)?);
    filter = given(own.job).into_iter().fold(filter, PendingRunFilter::job);
    filter = given(own.handler).into_iter().fold(filter, PendingRunFilter::handler);
    filter = given(own.group).into_iter().fold(filter, PendingRunFilter::group);
    if let Some(state) = given(own.state) {
        filter = filter.state(parse_run_state(&state).map_err(Problem::invalid)?);
    }
    if let Some(cursor) = given(own.after) {
        let unfit = |_| Problem::invalid("`after` takes the `next` of the page before");
        filter = filter.after(cursor.parse().map_err(unfit)?);
    }
    Ok(Json((&console.scheduler.pending_runs(filter).await?).into()))
}
