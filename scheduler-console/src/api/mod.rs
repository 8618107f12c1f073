//! The routes, which `openapi.json` describes. A job's id goes in the query, since it may hold
//! slashes and dots that browsers and proxies would take for part of a path.

mod activity;
mod backfill;
mod bulk;
mod definition;
mod editing;
mod enqueue;
mod events;
mod idempotency;
mod items;
mod jobs;
mod limits;
mod overview;
mod pending;
mod run_search;
mod runs;
mod shown_data;
mod signals;
mod status;
mod timeline;
mod triggers;
mod versions;

use axum::Router;
use axum::routing::{get, post, put};

pub(crate) use self::idempotency::RecentRequests;
pub(crate) use self::shown_data::ShownData;
use crate::Console;

pub(crate) fn looks() -> Router<Console> {
    Router::new()
        .route("/api/info", get(status::info))
        .route("/api/health", get(status::health))
        .route("/api/nodes", get(status::nodes))
        .route("/api/limits", get(limits::list))
        .route("/api/overview", get(overview::overview))
        .route("/api/timeline", get(timeline::timeline))
        .route("/api/activity", get(activity::activity))
        .route("/api/events", get(events::events))
        .route("/api/jobs", get(jobs::list))
        .route("/api/job", get(jobs::show))
        .route("/api/job/backfill", get(backfill::preview))
        .route("/api/runs", get(runs::list))
        .route("/api/runs/count", get(bulk::count))
        .route("/api/runs/retryable", get(bulk::count_retryable))
        .route("/api/runs/cancellable", get(bulk::count_cancellable))
        .route("/api/pending-runs", get(pending::list))
        .route("/api/run", get(runs::show))
        .route("/api/run/logs", get(runs::logs))
        .route("/api/workflow-run", get(runs::workflow_run))
        .route("/api/workflow-run/items", get(items::list))
        .route("/api/preview", post(editing::preview))
}

pub(crate) fn changes() -> Router<Console> {
    Router::new()
        .route("/api/jobs", post(editing::create))
        .route("/api/job", put(editing::put).patch(editing::patch).delete(editing::remove))
        .route("/api/job/pause", post(jobs::pause))
        .route("/api/job/resume", post(jobs::resume))
        .route("/api/job/run", post(jobs::run))
        .route("/api/job/signal", post(signals::to_job))
        .route("/api/job/trigger/pause", post(triggers::pause))
        .route("/api/job/trigger/resume", post(triggers::resume))
        .route("/api/job/backfill", post(backfill::start))
        .route("/api/job/backfill/cancel", post(backfill::cancel))
        .route("/api/runs/retry", post(bulk::retry))
        .route("/api/runs/cancel", post(bulk::cancel))
        .route("/api/enqueue", post(enqueue::enqueue))
        .route("/api/limit", put(limits::put))
        .route("/api/run/cancel", post(runs::cancel))
        .route("/api/run/retry", post(runs::retry))
        .route("/api/run/signal", post(signals::to_run))
}
