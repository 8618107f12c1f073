//! Counting, retrying and cancelling the runs that a query picks.

use axum::Json;
use axum::extract::State;
use scheduler_runtime::RunFilter;

use super::run_search::RunSearch;
use crate::Console;
use crate::json::{Cancellations, Retried, Retryable, RunCount};
use crate::problem::{Answer, Problem, Query};

/// A script whose variable is unset sends a blank condition, which mustn't pick every run.
fn filter_to_change(console: &Console, search: &RunSearch) -> Result<RunFilter, Problem> {
    let filter = search.unpaged_filter(console.scheduler.now())?;
    if filter == RunFilter::new() && !search.all {
        return Err(Problem::invalid("give a condition, or `all=true` to mean every run"));
    }
    Ok(filter)
}

/// In a task, so that a client that hangs up doesn't leave the work half done.
async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Answer<T>> + Send + 'static,
) -> Answer<T> {
    tokio::spawn(work).await.map_err(|_| Problem::stopped())?
}

pub(super) async fn count(
    State(console): State<Console>,
    Query(search): Query<RunSearch>,
) -> Answer<RunCount> {
    let filter = search.unpaged_filter(console.scheduler.now())?;
    Ok(Json(RunCount { count: console.scheduler.count_runs(filter).await? }))
}

pub(super) async fn count_retryable(
    State(console): State<Console>,
    Query(search): Query<RunSearch>,
) -> Answer<Retryable> {
    let now = console.scheduler.now();
    let (filter, until) = (search.unpaged_filter(now)?, search.until(now)?);
    Ok(Json(Retryable::count(&console.scheduler, filter, until).await?))
}

pub(super) async fn count_cancellable(
    State(console): State<Console>,
    Query(search): Query<RunSearch>,
) -> Answer<RunCount> {
    let filter = search.unpaged_filter(console.scheduler.now())?;
    Ok(Json(RunCount { count: console.scheduler.count_cancellable_runs(filter).await? }))
}

pub(super) async fn retry(
    State(console): State<Console>,
    Query(search): Query<RunSearch>,
) -> Answer<Retried> {
    let filter = filter_to_change(&console, &search)?;
    to_the_end(async move {
        let report = Retried::from(console.scheduler.retry_all(filter).await?);
        tracing::info!(runs = report.retried, refused = report.refused, "the console retried runs");
        Ok(Json(report))
    })
    .await
}

pub(super) async fn cancel(
    State(console): State<Console>,
    Query(search): Query<RunSearch>,
) -> Answer<Cancellations> {
    let filter = filter_to_change(&console, &search)?;
    to_the_end(async move {
        let cancelled = console.scheduler.cancel_all(filter).await?;
        tracing::info!(runs = cancelled, "the console cancelled runs");
        Ok(Json(Cancellations { cancelled }))
    })
    .await
}
