//! `backfill`: a job's past slots, again.

use clap::Args;
use scheduler_console::__json::{Backfill, BackfillPreview};

use super::confirmation::Confirmation;
use super::{Context, Ending, bulk, job, obstacle};
use crate::exit::Exit;
use crate::text::{Text, count};

#[derive(Args)]
pub struct Options {
    /// The job's id
    job: String,

    /// The range's start: `2030-01-31 09:00` in the zone, or how long ago, as in `3d`
    #[arg(long, value_name = "TIME", required_unless_present = "cancel")]
    from: Option<String>,

    /// The range's end, which it doesn't include [default: now]
    #[arg(long, value_name = "TIME")]
    to: Option<String>,

    /// Cancel the runs of the job's backfills that haven't ended
    #[arg(long, conflicts_with_all = ["from", "to"])]
    cancel: bool,

    #[command(flatten)]
    confirmation: Confirmation,
}

pub(super) async fn backfill(context: &Context, options: Options) -> Ending {
    let (scheduler, clock, id) = (&context.scheduler, context.clock(), options.job.as_str());
    let job = job::find(context, id).await?;
    let Some(from) = context.time("--from", options.from.as_deref())? else {
        let cancel = scheduler.cancel_backfill(id);
        return bulk::cancel_confirmed(context, &options.confirmation, job.backfill_runs(), cancel)
            .await;
    };
    let to = context.time("--to", options.to.as_deref())?.unwrap_or(clock.now);
    let preview = BackfillPreview::load(scheduler, id, from..to).await?;
    let slots = count(preview.slots.len(), "slot");
    if options.confirmation.dry_run {
        let rows = preview.slots.iter().map(|slot| [clock.absolute(*slot)]);
        context.output.answer(&preview, |_| Text::table(rows))?;
        context.output.remark(format_args!("This would run {id} for {slots}."));
        return Ok(Exit::Done);
    }

    let mut backfill = Backfill { run_ids: Vec::new() };
    if let Some((first, last)) = preview.slots.first().zip(preview.slots.last()) {
        obstacle::warn(context, obstacle::to_job(context, &job).await?);
        if job.is_paused() {
            context.output.warn("the job is paused, and a backfill waits until it is resumed");
        }
        let (first, last) = (clock.absolute(*first), clock.absolute(*last));
        let action = format!("run {id} for {slots}, from {first} to {last}");
        options.confirmation.obtain(context, &action).await?;
        backfill = scheduler.backfill(id, preview.from..preview.to).await?.into();
    }
    let line = format!("Queued {} of {id}.", count(backfill.run_ids.len(), "run"));
    context.output.answer(&backfill, |_| Text::of(line))?;
    Ok(Exit::Done)
}
