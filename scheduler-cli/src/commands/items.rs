//! `items`: a page of a step's items.

use clap::Args;
use scheduler_console::__json::{ItemList, item_filter};
use scheduler_runtime::RunId;

use super::{Context, Ending};
use crate::arguments::{count, run_id};
use crate::exit::Exit;
use crate::text::step::item_table;

#[derive(Args)]
pub struct Options {
    /// The id of the workflow's run
    #[arg(value_parser = run_id)]
    run: RunId,

    /// The step's name
    step: String,

    /// Only the items that didn't succeed
    #[arg(long)]
    failed: bool,

    /// The size of a page, 10000 at most
    #[arg(long, short = 'n', value_name = "N", default_value = "50", value_parser = count)]
    limit: usize,

    /// Start the page after this item
    #[arg(long, value_name = "INDEX")]
    after: Option<usize>,
}

pub(super) async fn list(context: &Context, options: Options) -> Ending {
    let filter = item_filter(options.failed, options.after, options.limit);
    let page = ItemList::from(&context.scheduler.items(options.run, options.step, filter).await?);
    context.output.answer(&page, |page| item_table(&page.items, context.clock()))?;
    if page.items.is_empty() {
        context.output.remark("No such items have ended.");
    } else if let Some(index) = page.next {
        context.output.remark(format_args!("For the next page, add --after {index}"));
    }
    Ok(Exit::Done)
}
