//! Running a job's past slots again.

use std::ops::Range;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use scheduler_runtime::chrono::{DateTime, Utc};
use serde::Deserialize;

use super::jobs::Which;
use super::run_search::read_time;
use crate::Console;
use crate::json::{Backfill, BackfillPreview, Cancellations};
use crate::problem::{Answer, Problem, Query};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Request {
    id: String,
    #[serde(default)]
    from: String,
    #[serde(default)]
    to: String,
    #[serde(default)]
    zone: String,
}

impl Request {
    fn range(&self, now: DateTime<Utc>) -> Result<Range<DateTime<Utc>>, Problem> {
        let from = read_time("from", &self.from, &self.zone, now)?;
        let from =
            from.ok_or_else(|| Problem::invalid_field("from", "say when the range begins"))?;
        Ok(from..read_time("to", &self.to, &self.zone, now)?.unwrap_or(now))
    }
}

pub(super) async fn preview(
    State(console): State<Console>,
    Query(request): Query<Request>,
) -> Answer<BackfillPreview> {
    let range = request.range(console.scheduler.now())?;
    Ok(Json(BackfillPreview::load(&console.scheduler, &request.id, range).await?))
}

pub(super) async fn start(
    State(console): State<Console>,
    Query(request): Query<Request>,
    headers: HeaderMap,
) -> Result<(StatusCode, Json<Backfill>), Problem> {
    let range = request.range(console.scheduler.now())?;
    let (recent, subject) = (console.backfills.clone(), request.id.clone());
    let ask = async move {
        let runs = console.scheduler.backfill(&request.id, range).await?;
        tracing::info!(job = request.id, runs = runs.len(), "the console began a backfill");
        Ok(Backfill::from(runs))
    };
    Ok((StatusCode::ACCEPTED, Json(recent.answer_once(&subject, &headers, ask).await?)))
}

pub(super) async fn cancel(
    State(console): State<Console>,
    Query(Which { id }): Query<Which>,
) -> Answer<Cancellations> {
    let cancelled = console.scheduler.cancel_backfill(&id).await?;
    tracing::info!(job = id, runs = cancelled, "the console cancelled a backfill");
    Ok(Json(Cancellations { cancelled }))
}
