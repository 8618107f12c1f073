//! The list of a step's items.

use axum::Json;
use axum::extract::State;
use scheduler_runtime::RunId;
use serde::Deserialize;

use super::jobs::{given, page_size};
use crate::Console;
use crate::json::{ItemList, item_filter};
use crate::problem::{Answer, Problem, Query};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Search {
    id: RunId,
    step: String,
    #[serde(default)]
    failed: bool,
    #[serde(default)]
    after: String,
    limit: Option<usize>,
}

pub(super) async fn list(
    State(console): State<Console>,
    Query(own): Query<Search>,
) -> Answer<ItemList> {
    let after = given(own.after).map(|cursor| cursor.trim().parse()).transpose();
    let after =
        after.map_err(|_| Problem::invalid("`after` takes the `next` of the page before"))?;
    let filter = item_filter(own.failed, after, page_size(own.limit)?);
    Ok(Json((&console.scheduler.items(own.id, own.step, filter).await?).into()))
}
