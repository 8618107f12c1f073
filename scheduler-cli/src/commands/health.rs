//! `health`: one exit code for a monitor.

use std::time::Duration;

use clap::Args;
use scheduler_console::__json::HealthView;

use super::{Context, Ending};
use crate::arguments::duration;
use crate::exit::Exit;
use crate::text::Text;
use crate::text::time::length;

#[derive(Args)]
pub struct Options {
    /// How long due work may have waited
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration)]
    max_lag: Duration,
}

pub(super) async fn check(context: &Context, Options { max_lag }: Options) -> Ending {
    let health = context.scheduler.health().await;
    health.store_error().cloned().map_or(Ok(()), Err)?;
    // With no node left, declared jobs are orphans and add nothing to the lag.
    let nodes = context.scheduler.nodes().await?.len();
    context.output.answer(&HealthView::from(&health), |view| {
        Text::fields([
            ("Store", Some("reachable".into())),
            ("Live nodes", Some(nodes.to_string())),
            ("Lag", Some(length(view.lag_ms))),
            ("Unreadable jobs", Some(view.unreadable_jobs.to_string())),
        ])
    })?;

    let mut exit = Exit::Done;
    for (is_wrong, problem) in [
        (nodes == 0, "no node is live"),
        (
            health.lag() > max_lag,
            "due work has waited for longer than --max-lag; see `jobs --late`",
        ),
        (health.unreadable_jobs() > 0, "some jobs can't be read; see `jobs --state unreadable`"),
    ] {
        if is_wrong {
            context.output.warn(problem);
            exit = Exit::BadNews;
        }
    }
    Ok(exit)
}
