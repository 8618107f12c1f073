//! Making, changing and removing dynamic jobs.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use scheduler_runtime::{Job, Policies, Trigger};
use serde::Deserialize;
use serde_json::Value;

use super::jobs::{Which, detail, find, given};
use crate::Console;
use crate::json::{JobDetail, TriggerView, why_not_editable, why_not_removable};
use crate::problem::{Answer, Body, Problem, Query};

const MAX_PREVIEW: usize = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Definition {
    id: Option<String>,
    handler: String,
    group: Option<String>,
    data: Option<Value>,
    #[serde(default)]
    triggers: Vec<Trigger>,
    #[serde(default)]
    policies: Policies,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Preview {
    count: Option<usize>,
}

impl Definition {
    async fn job(self, id: &str, console: &Console) -> Result<Job, Problem> {
        let handler = self.handler.trim();
        // A source's handler has a name too, but isn't for other jobs.
        if !console.scheduler.handlers().await?.iter().any(|known| known == handler) {
            return Err(Problem::invalid(format!("there is no handler {handler:?}")));
        }
        let job = Job::for_handler(id, handler).policies(&self.policies);
        let job = self.group.and_then(given).iter().map(|own| own.trim()).fold(job, Job::group);
        Ok(self.triggers.into_iter().fold(self.data.into_iter().fold(job, Job::data), Job::trigger))
    }
}

fn refuse(id: &str, why: Option<String>) -> Result<(), Problem> {
    let refusal =
        |why| Problem::new(StatusCode::CONFLICT, "not_dynamic", format!("job {id:?} {why}"));
    why.map_or(Ok(()), |why| Err(refusal(why)))
}

pub(super) async fn preview(
    State(console): State<Console>,
    Query(preview): Query<Preview>,
    Body(trigger): Body<Trigger>,
) -> Answer<TriggerView> {
    match preview.count.unwrap_or(5) {
        count @ 1..=MAX_PREVIEW => {
            Ok(Json(TriggerView::new(&console.scheduler.preview(trigger)?, count)))
        }
        count => Err(Problem::invalid(format!("`count` is from 1 to {MAX_PREVIEW}, not {count}"))),
    }
}

pub(super) async fn create(
    State(console): State<Console>,
    Body(mut new): Body<Definition>,
) -> Result<(StatusCode, Json<JobDetail>), Problem> {
    let id = new.id.take().ok_or_else(|| Problem::invalid("missing field `id`"))?.trim().to_owned();
    console.scheduler.add(new.job(&id, &console).await?).await?;
    tracing::info!(job = id, "the console added a job");
    Ok((StatusCode::CREATED, detail(&console.scheduler, &id).await?))
}

pub(super) async fn edit(
    State(console): State<Console>,
    Query(Which { id }): Query<Which>,
    Body(new): Body<Definition>,
) -> Answer<JobDetail> {
    let old = find(&console.scheduler, &id).await?;
    refuse(&id, why_not_editable(&old))?;
    if new.id.as_ref().is_some_and(|given| *given != id) {
        return Err(Problem::invalid(
            "a job's id can't be changed; make a new job, and remove this one",
        ));
    }
    console.scheduler.replace(new.job(&id, &console).await?.scope(old.scope())).await?;
    tracing::info!(job = id, "the console edited a job");
    detail(&console.scheduler, &id).await
}

pub(super) async fn remove(
    State(console): State<Console>,
    Query(Which { id }): Query<Which>,
) -> Result<StatusCode, Problem> {
    refuse(&id, why_not_removable(&find(&console.scheduler, &id).await?))?;
    console.scheduler.remove(&id).await?;
    tracing::info!(job = id, "the console removed a job");
    Ok(StatusCode::NO_CONTENT)
}
