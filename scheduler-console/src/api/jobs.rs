//! Looking at jobs, and pausing and running them.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use scheduler_runtime::{JobFilter, JobInfo, Scheduler};
use serde::Deserialize;
use serde_json::Value;

use super::versions::Tagged;
use crate::Console;
use crate::json::{JobDetail, JobList, Requested, late, parse_state};
use crate::problem::{Answer, Body, Problem, Query};

const MAX_PAGE: usize = 1000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Which {
    pub id: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Search {
    search: String,
    state: String,
    group: String,
    handler: String,
    failing: bool,
    late: bool,
    after: String,
    limit: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RunRequest {
    data: Option<Value>,
}

pub(super) fn page_size(limit: Option<usize>) -> Result<usize, Problem> {
    match limit.unwrap_or(50) {
        limit @ 1..=MAX_PAGE => Ok(limit),
        limit => Err(Problem::invalid(format!("`limit` is from 1 to {MAX_PAGE}, not {limit}"))),
    }
}

/// A form sends the fields that are left empty too.
pub(super) fn given(text: String) -> Option<String> {
    Some(text).filter(|text| !text.trim().is_empty())
}

pub(super) async fn find(scheduler: &Scheduler, id: &str) -> Result<JobInfo, Problem> {
    scheduler.job(id).await?.ok_or_else(|| Problem::not_found(format!("there is no job {id:?}")))
}

pub(super) async fn detail(console: &Console, id: &str) -> Result<Tagged, Problem> {
    let zone = console.default_zone_or_last().await;
    let info = find(&console.scheduler, id).await?;
    console.shown_data.note(&info);
    let mut job = JobDetail::new(&info, console.scheduler.now());
    job.show_in(zone);
    Ok(Tagged(job))
}

pub(super) async fn list(
    State(console): State<Console>,
    Query(own): Query<Search>,
) -> Answer<JobList> {
    let now = console.scheduler.now();
    let state =
        given(own.state).map(|text| parse_state(&text)).transpose().map_err(Problem::invalid)?;
    let mut filter = JobFilter::new().search(own.search).limit(page_size(own.limit)?);
    filter = state.into_iter().fold(filter, JobFilter::state);
    filter = given(own.group).into_iter().fold(filter, JobFilter::group);
    filter = given(own.handler).into_iter().fold(filter, JobFilter::handler);
    filter = given(own.after).into_iter().fold(filter, JobFilter::after);
    if own.failing {
        filter = filter.failing();
    }
    if own.late {
        filter = late(filter, now);
    }
    Ok(Json(JobList::new(&console.scheduler.jobs(filter).await?, now)))
}

pub(super) async fn show(
    State(console): State<Console>,
    Query(job): Query<Which>,
) -> Result<Tagged, Problem> {
    detail(&console, &job.id).await
}

pub(super) async fn pause(
    State(console): State<Console>,
    Query(job): Query<Which>,
) -> Result<Tagged, Problem> {
    console.scheduler.pause(&job.id).await?;
    tracing::info!(job = job.id, "the console paused a job");
    detail(&console, &job.id).await
}

pub(super) async fn resume(
    State(console): State<Console>,
    Query(job): Query<Which>,
) -> Result<Tagged, Problem> {
    console.scheduler.resume(&job.id).await?;
    tracing::info!(job = job.id, "the console resumed a job");
    detail(&console, &job.id).await
}

pub(super) async fn run(
    State(console): State<Console>,
    Query(job): Query<Which>,
    headers: HeaderMap,
    Body(request): Body<RunRequest>,
) -> Result<(StatusCode, Json<Requested>), Problem> {
    let (recent, subject) = (console.requests.clone(), job.id.clone());
    let ask = async move {
        let handle = match request.data {
            Some(data) => console.scheduler.run_now_with(&job.id, data).await?,
            None => console.scheduler.run_now(&job.id).await?,
        };
        tracing::info!(job = job.id, run = %handle.run_id(), "the console asked for a run");
        Ok(Requested::from(&handle))
    };
    Ok((StatusCode::ACCEPTED, Json(recent.answer_once(&subject, &headers, ask).await?)))
}
