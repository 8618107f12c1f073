//! `limits` and `set-limit`.

use std::str::FromStr;
use std::time::Duration;

use clap::{ArgGroup, Args};
use scheduler_console::__json::{LimitList, LimitView};
use scheduler_core::internal::parse_count;
use scheduler_runtime::Limit;
use serde_json::json;

use super::{Context, Ending};
use crate::arguments::duration;
use crate::exit::{Exit, Failure};
use crate::text::{Text, or_none};

#[derive(Args)]
#[command(group = ArgGroup::new("change").required(true).multiple(true))]
pub struct Change {
    /// The limit's name
    name: String,

    /// How many runs may go at once; 0 holds them all, and `none` lifts the bound
    #[arg(long, value_name = "N", group = "change")]
    concurrency: Option<Bound>,

    /// How many attempts may start in any period; 0 holds them all, and `none` lifts the bound
    #[arg(long, value_name = "N", group = "change")]
    rate: Option<Bound>,

    /// The rate's period, such as `1s` or `1h`
    #[arg(long, value_name = "DURATION", value_parser = duration, group = "change")]
    period: Option<Duration>,
}

/// A number, or `none`.
#[derive(Clone, Copy)]
struct Bound(Option<u32>);

impl FromStr for Bound {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("none") {
            return Ok(Self(None));
        }
        parse_count(text).map(|count| Self(Some(count))).map_err(|error| error.to_string())
    }
}

impl Change {
    /// What it doesn't mention stays as in `old`.
    fn apply(self, old: &Limit) -> Result<Limit, Failure> {
        let (old_rate, old_period) = old.max_rate().unzip();
        let concurrency = self.concurrency.map_or(old.max_concurrent(), |own| own.0);
        let limit = concurrency.into_iter().fold(Limit::new(old.name()), Limit::concurrency);
        let limit = match (self.rate.map_or(old_rate, |own| own.0), self.period.or(old_period)) {
            (Some(starts), Some(period)) => limit.rate(starts, period),
            (None, _) if self.period.is_none() => limit,
            _ => return Err(Failure::invalid("a rate needs both --rate and --period")),
        };
        Ok(if old.is_per_node() { limit.per_node() } else { limit })
    }
}

pub(super) async fn list(context: &Context) -> Ending {
    let list = LimitList::load(&context.scheduler).await?;
    let row = |LimitView { limit, running, waiting }: &LimitView| {
        let [concurrency, rate, counted] = describe(limit);
        [limit.name().into(), concurrency, rate, counted, running.to_string(), waiting.to_string()]
    };
    let headings = ["LIMIT", "CONCURRENCY", "RATE", "COUNTED", "RUNNING", "WAITING"];
    context.output.answer(&list, |list| Text::list(headings, list.limits.iter().map(row)))?;
    if list.limits.is_empty() {
        context.remark_on_none("limits are declared");
    }
    Ok(Exit::Done)
}

pub(super) async fn set(context: &Context, change: Change) -> Ending {
    let limits = context.scheduler.limits().await?;
    let limit = match limits.iter().find(|own| own.name() == change.name) {
        Some(old) => change.apply(old.limit())?,
        None => {
            let why = format!("there is no limit {:?}; `scheduler limits` lists them", change.name);
            return Err(Failure::not_found(why));
        }
    };
    context.scheduler.set_limit(limit.clone()).await?;
    context.output.answer(&limit, |limit| {
        let values = [limit.name().into()].into_iter().chain(describe(limit)).map(Some);
        Text::fields(["Limit", "Concurrency", "Rate", "Counted"].into_iter().zip(values))
    })?;
    Ok(Exit::Done)
}

/// Its concurrency, its rate, and where it is counted.
fn describe(limit: &Limit) -> [String; 3] {
    let written = json!(limit);
    let rate = written["period"].as_str().map(|period| format!("{} in {period}", written["rate"]));
    let counted = if limit.is_per_node() { "on each node" } else { "over all nodes" };
    [or_none(limit.max_concurrent()), or_none(rate), counted.into()]
}
