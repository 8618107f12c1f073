//! `next`: what a cron expression means, and when it fires.

use std::ops::Range;
use std::path::Path;

use clap::Args;
use scheduler_console::__json::TriggerView;
use scheduler_core::internal::{Edge, parse_instant};
use scheduler_runtime::chrono::{DateTime, FixedOffset, TimeDelta, Utc};
use scheduler_runtime::{Cron, Dialect, ParseError, Trigger, Zone};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::Ending;
use crate::arguments::count;
use crate::exit::{Exit, Failure};
use crate::output::Output;
use crate::text::{Text, harmless, time};

#[derive(Args)]
pub struct Options {
    /// The expression; quote it, or the shell will expand `*`
    #[arg(required = true)]
    expression: Vec<String>,

    /// Start after this time and not now: RFC 3339, or `2030-01-31 09:00` in the zone
    #[arg(long, value_name = "TIME")]
    after: Option<String>,

    /// How many times to list, 10000 at most
    #[arg(long, short = 'n', value_name = "N", default_value = "5", value_parser = count)]
    count: usize,

    /// unix, spring or quartz [default: by the number of fields]
    #[arg(long)]
    dialect: Option<Dialect>,
}

#[derive(Serialize)]
struct Explanation {
    #[serde(flatten)]
    preview: TriggerView,
    notes: Vec<Note>,
    /// Absent for `local`, which follows the machine's rules.
    zone_rules: Option<&'static str>,
}

#[derive(Serialize)]
struct Note {
    time: DateTime<FixedOffset>,
    kind: ClockChange,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum ClockChange {
    Moved,
    FirstPass,
    SecondPass,
}

pub(super) fn explain(options: Options, zone: Zone, output: Output) -> Ending {
    let cron = parse(&options)?.in_zone(zone);
    let after = options.after.map(|text| parse_instant(&text, zone, Edge::Start)).transpose();
    let after = after.map_err(|error| Failure::invalid(format!("--after: {error}")))?;
    let after = after.unwrap_or_else(Utc::now);

    let times = std::iter::successors(cron.next_after(after), |last| cron.next_after(*last));
    let times: Vec<_> = times.take(options.count).map(|at| zone.local_time(at)).collect();
    if times.is_empty() {
        return Err(Failure::not_found(
            match cron.next_after(DateTime::UNIX_EPOCH - TimeDelta::days(1)) {
                Some(_) => {
                    format!("`{cron}` has no time after {}", time::local(zone.local_time(after)))
                }
                None => {
                    format!("`{cron}` can never match; to turn a trigger off, write `cron = \"-\"`")
                }
            },
        ));
    }

    let note = |&time: &_| Some(Note { time, kind: clock_change(&cron, zone, time)? });
    let notes = times.iter().filter_map(note).collect();
    let definition = Trigger::cron(cron.clone());
    let description = definition.in_words();
    let preview = TriggerView {
        id: "0".into(),
        definition,
        description,
        zone,
        is_paused: false,
        next_times: times,
    };
    let zone_rules = (zone != Zone::LOCAL).then(Zone::rules_version);
    output.answer(
        &Explanation { preview, notes, zone_rules },
        |Explanation { preview, .. }| {
            let mut text = Text::fields([
                ("Dialect", Some(cron.dialect().to_string())),
                ("Meaning", Some(cron.in_words())),
                ("Zone", Some(zone.to_string())),
                ("Rules", zone_rules.map(|version| format!("IANA {version}"))),
            ]);
            text.paragraph(Text::table(preview.next_times.iter().map(|&at| {
                let note = clock_change(&cron, zone, at).map_or("", ClockChange::in_words);
                [format!("{} {}", at.format("%a"), time::local(at)), note.into()]
            })));
            if preview.next_times.len() < options.count {
                text.paragraph(Text::of("There are no more."));
            }
            text
        },
    )?;
    Ok(Exit::Done)
}

fn parse(options: &Options) -> Result<Cron, Failure> {
    let text = options.expression.join(" ");
    let parsed = options.dialect.map_or_else(|| text.parse(), |own| Cron::parse_as(own, &text));
    parsed.map_err(|error: ParseError| {
        let mut detail = error.span().and_then(|span| pointed_at(&text, span)).unwrap_or_default();
        let words = &options.expression;
        if words.len() > 1 && words.iter().any(|word| Path::new(word).exists()) {
            detail +=
                "The shell seems to have put file names in place of `*`; quote the expression.";
        }
        Failure { detail, ..Failure::invalid(error) }
    })
}

/// The text, over carets that mark `span`.
fn pointed_at(text: &str, span: Range<usize>) -> Option<String> {
    // A tab's width depends on the terminal, and it means no more than a space.
    let shown = |part: &str| harmless(&part.replace(char::is_whitespace, " "));
    let indent = " ".repeat(shown(text.get(..span.start)?).width());
    let carets = "^".repeat(shown(text.get(span)?).width().max(1));
    Some(format!("  {}\n  {indent}{carets}\n", shown(text)))
}

fn clock_change(cron: &Cron, zone: Zone, local: DateTime<FixedOffset>) -> Option<ClockChange> {
    let at = local.to_utc();
    // Whether the clock shows the same time under the offset that it has a day later, or earlier.
    let comes_twice = |days| {
        let other = *zone.local_time(at.checked_add_signed(TimeDelta::days(days))?).offset();
        let twin = local.naive_local().and_local_timezone(other).single()?.to_utc();
        (twin != at && *zone.local_time(twin).offset() == other).then_some(())
    };
    if !cron.matches(at) {
        return Some(ClockChange::Moved);
    }
    let first = comes_twice(1).map(|()| ClockChange::FirstPass);
    first.or_else(|| comes_twice(-1).map(|()| ClockChange::SecondPass))
}

impl ClockChange {
    fn in_words(self) -> &'static str {
        match self {
            Self::Moved => "moved: a clock change skips its time",
            Self::FirstPass => "in a repeated hour, first pass",
            Self::SecondPass => "in a repeated hour, second pass",
        }
    }
}
