//! `health`: one exit code for a monitor.

use std::time::Duration;

use clap::Args;
use scheduler_console::__json::HealthView;
use scheduler_runtime::HealthProblemKind;

use super::{Context, Ending};
use crate::arguments::duration;
use crate::exit::Exit;
use crate::text::Text;
use crate::text::time::length;

/// As long as `Scheduler::health` waits for the store.
pub(super) const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct Options {
    /// How long due work may have waited
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration)]
    max_lag: Duration,
}

pub(super) async fn check(context: &Context, Options { max_lag }: Options) -> Ending {
    let health = context.scheduler.health().await.max_lag(max_lag);
    health.store_error().cloned().map_or(Ok(()), Err)?;
    context.output.answer(&HealthView::from(&health), |view| {
        Text::fields([
            ("Health", Some(if view.healthy { "healthy" } else { "unhealthy" }.into())),
            ("Store", Some("reachable".into())),
            ("Live nodes", view.live_nodes.map(|count| count.to_string())),
            ("Lag", Some(length(view.lag_ms))),
            ("Unreadable jobs", Some(view.unreadable_jobs.to_string())),
            ("Orphaned jobs", Some(view.orphaned_jobs.to_string())),
            ("Overdue jobs", Some(view.overdue_jobs.to_string())),
            ("Zone rules", Some(view.zone_rules.clone())),
        ])
    })?;

    for problem in health.problems().into_iter().chain(health.warnings()) {
        let hint = match problem.kind() {
            HealthProblemKind::Lagging => "; see `jobs --late`, and --max-lag",
            HealthProblemKind::UnreadableJobs => "; see `jobs --state unreadable`",
            HealthProblemKind::OrphanedJobs => "; see `jobs --state orphaned`",
            HealthProblemKind::OverdueJobs => "; `jobs` marks each",
            HealthProblemKind::MissingHandler | HealthProblemKind::ZoneRulesDiffer => {
                "; see `nodes`"
            }
            _ => "",
        };
        context.output.warn(format_args!("{problem}{hint}"));
    }
    Ok(if health.is_healthy() { Exit::Done } else { Exit::BadNews })
}
