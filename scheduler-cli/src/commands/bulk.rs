//! `retry-all` and `cancel-all`.

use clap::Args;
use scheduler_console::__json::{Cancellations, Retried, Retryable, RunCount, parse_run_state};
use scheduler_runtime::{RunFilter, RunState};

use super::confirmation::Confirmation;
use super::run_filter::{Conditions, Outcomes};
use super::{Context, Ending, obstacle};
use crate::exit::Exit;
use crate::text::{Text, count};

#[derive(Args)]
pub struct Retry {
    #[command(flatten)]
    conditions: Conditions,

    #[command(flatten)]
    outcomes: Outcomes,

    #[command(flatten)]
    confirmation: Confirmation,
}

#[derive(Args)]
pub struct Cancel {
    #[command(flatten)]
    conditions: Conditions,

    /// Only in this state: waiting, running, retrying, snoozed or node_lost
    #[arg(long, value_parser = parse_run_state)]
    state: Option<RunState>,

    #[command(flatten)]
    confirmation: Confirmation,
}

pub(super) async fn retry(context: &Context, options: Retry) -> Ending {
    let Retry { conditions, outcomes, confirmation } = options;
    let (filter, until) = (outcomes.apply(conditions.filter(context)?), conditions.until(context)?);
    let found = Retryable::count(&context.scheduler, filter.clone(), until).await?;
    let action = format!("retry {}", count(found.count, "run"));
    if confirmation.dry_run {
        context.output.answer(&found, |_| Text::of(format_args!("This would {action}.")))?;
        return Ok(Exit::Done);
    }
    let mut report = Retried { retried: 0, refused: 0, first_refusal: None };
    if found.count > 0 {
        obstacle::warn(context, obstacle::to_handlers(context, []).await?);
        confirmation.obtain(context, &action).await?;
        report = context.scheduler.retry_all(filter.until(found.until)).await?.into();
    }
    let line = format!("Retried {}.", count(report.retried, "run"));
    context.output.answer(&report, |_| Text::of(line))?;
    let Some(why) = report.first_refusal else { return Ok(Exit::Done) };
    let refused = count(report.refused, "run");
    context.output.warn(format_args!("{refused} couldn't be retried; the first because {why}"));
    Ok(Exit::BadNews)
}

pub(super) async fn cancel(context: &Context, options: Cancel) -> Ending {
    let Cancel { conditions, state, confirmation } = options;
    let filter = state.into_iter().fold(conditions.filter(context)?, RunFilter::state);
    let found = context.scheduler.count_cancellable_runs(filter.clone()).await?;
    cancel_confirmed(context, &confirmation, found, context.scheduler.cancel_all(filter)).await
}

/// Awaits `cancel` only if `found` runs are to be cancelled, and the user agrees.
pub(super) async fn cancel_confirmed(
    context: &Context,
    confirmation: &Confirmation,
    found: usize,
    cancel: impl Future<Output = Result<usize, scheduler_runtime::Error>>,
) -> Ending {
    let action = format!("cancel {}", count(found, "run"));
    if confirmation.dry_run {
        let line = format!("This would {action}.");
        context.output.answer(&RunCount { count: found }, |_| Text::of(line))?;
        return Ok(Exit::Done);
    }
    let mut cancelled = 0;
    if found > 0 {
        confirmation.obtain(context, &action).await?;
        cancelled = cancel.await?;
    }
    let line = format!("Cancelled {}.", count(cancelled, "run"));
    context.output.answer(&Cancellations { cancelled }, |_| Text::of(line))?;
    Ok(Exit::Done)
}
