//! Making, changing and removing dynamic jobs.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use scheduler_core::internal::Storable;
use scheduler_runtime::{ErrorKind, JobInfo, Trigger};
use serde::Deserialize;

use super::definition::{Definition, Patch};
use super::jobs::{Which, detail, find};
use super::versions::{IfMatch, Tagged, outdated};
use crate::Console;
use crate::json::{TriggerView, why_not_editable, why_not_removable};
use crate::problem::{Answer, Body, Problem, Query};

const MAX_PREVIEW: usize = 100;

/// How often a patch with no `If-Match` is tried, while other edits keep coming between its read
/// and its write.
const PATCH_ATTEMPTS: usize = 8;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Preview {
    count: Option<usize>,
}

fn refuse(id: &str, why: Option<String>) -> Result<(), Problem> {
    let refusal =
        |why| Problem::new(StatusCode::CONFLICT, "not_dynamic", format!("job {id:?} {why}"));
    why.map_or(Ok(()), |why| Err(refusal(why)))
}

async fn find_editable(console: &Console, id: &str, wanted: &IfMatch) -> Result<JobInfo, Problem> {
    let job = find(&console.scheduler, id).await?;
    refuse(id, why_not_editable(&job))?;
    wanted.check(&job)?;
    Ok(job)
}

/// Returns the definition to store, and the keys that it changes.
async fn prepare(
    console: &Console,
    old: &JobInfo,
    new: Definition,
) -> Result<(Definition, Vec<&'static str>), Problem> {
    if new.id.as_ref().is_some_and(|given| given != old.id()) {
        return Err(Problem::invalid(
            "a job's id can't be changed; make a new job, and remove this one",
        ));
    }
    let new = new.complete(Some(old), console).await?;
    let changes = new.changes(old, console.scheduler.zone());
    Ok((new, changes))
}

/// The log has no values, since data may be private.
fn log_edit(id: &str, changes: &[&str]) {
    if !changes.is_empty() {
        tracing::info!(job = id, changed = changes.join(", "), "the console edited a job");
    }
}

/// Returns whether it was saved, which it isn't if the job is no longer as in `old`.
async fn edit(console: &Console, old: &JobInfo, new: Definition) -> Result<bool, Problem> {
    let (new, changes) = prepare(console, old, new).await?;
    match console.scheduler.edit(old, new.into_job(old.id()).scope(old.scope())).await {
        Ok(()) => log_edit(old.id(), &changes),
        Err(error) if error.kind() == ErrorKind::Conflict => return Ok(false),
        Err(error) => return Err(error.into()),
    }
    Ok(true)
}

pub(super) async fn preview(
    State(console): State<Console>,
    Query(preview): Query<Preview>,
    Body(trigger): Body<Trigger>,
) -> Answer<TriggerView> {
    let count = preview.count.unwrap_or(5);
    if !(1..=MAX_PREVIEW).contains(&count) {
        return Err(Problem::invalid(format!("`count` is from 1 to {MAX_PREVIEW}, not {count}")));
    }
    let zone = console.default_zone_or_last().await;
    let trigger = if zone == console.scheduler.zone() { trigger } else { trigger.pinned_to(zone) };
    let mut view = TriggerView::new(&console.scheduler.preview(trigger)?, count);
    view.show_in(zone);
    Ok(Json(view))
}

pub(super) async fn create(
    State(console): State<Console>,
    Body(mut new): Body<Definition>,
) -> Result<(StatusCode, Tagged), Problem> {
    let id = new.id.take().ok_or_else(|| Problem::invalid("missing field `id`"))?.trim().to_owned();
    console.scheduler.add(new.complete(None, &console).await?.into_job(&id)).await?;
    tracing::info!(job = id, "the console added a job");
    Ok((StatusCode::CREATED, detail(&console, &id).await?))
}

pub(super) async fn put(
    State(console): State<Console>,
    Query(Which { id }): Query<Which>,
    wanted: IfMatch,
    Body(mut new): Body<Definition>,
) -> Result<Tagged, Problem> {
    let old = find_editable(&console, &id, &wanted).await?;
    new.drop_known_data(&old, &console.shown_data);
    if !wanted.is_given() {
        let (mut new, changes) = prepare(&console, &old, new).await?;
        // `replace` keeps what runs have saved if it is given the same data as before.
        new.data = new.data.or_else(|| old.given_data().cloned());
        let job = new.into_job(&id).scope(old.scope());
        let job = old.metadata().fold(job, |job, (key, value)| job.metadata(key, value));
        console.scheduler.replace(job).await?;
        log_edit(&id, &changes);
    } else if !edit(&console, &old, new).await? {
        return Err(outdated(&id));
    }
    detail(&console, &id).await
}

pub(super) async fn patch(
    State(console): State<Console>,
    Query(Which { id }): Query<Which>,
    wanted: IfMatch,
    Body(patch): Body<Patch>,
) -> Result<Tagged, Problem> {
    for _ in 0..PATCH_ATTEMPTS {
        let old = find_editable(&console, &id, &wanted).await?;
        if edit(&console, &old, patch.clone().apply(&old)?).await? {
            return detail(&console, &id).await;
        }
    }
    let why = format!("others keep changing job {id:?}, so nothing was done; try again");
    Err(Problem::new(StatusCode::CONFLICT, "conflict", why))
}

pub(super) async fn remove(
    State(console): State<Console>,
    Query(Which { id }): Query<Which>,
    wanted: IfMatch,
) -> Result<StatusCode, Problem> {
    let job = find(&console.scheduler, &id).await?;
    refuse(&id, why_not_removable(&job))?;
    wanted.check(&job)?;
    console.scheduler.remove(&id).await?;
    tracing::info!(job = id, "the console removed a job");
    Ok(StatusCode::NO_CONTENT)
}
