//! Checks literals with the code that reads them when the scheduler starts.

use std::error::Error;
use std::str::FromStr;
use std::time::Duration;

use scheduler_core::internal::{
    Edge, Policy, Unresolved, check_id, check_period, check_span, is_disabled, parse_count,
    parse_duration, parse_instant, parse_priority, resolve_placeholders, to_instant,
};
use scheduler_core::{
    Cron, Days, Dialect, Misfire, Overlap, Recovery, Scope, Trigger, Window, Zone,
};

use crate::errors::Errors;
use crate::key::{Key, Kind};
use crate::setting::{Setting, find};

type Checked = Result<(), Box<dyn Error>>;

/// Checks the literals of one attribute, of which `schedule` is the schedule's key.
pub(crate) fn check_all(settings: &[Setting], schedule: Option<Key>, errors: &mut Errors) {
    for setting in settings {
        let Some(literal) = &setting.literal else { continue };
        let checked = match default_text(literal) {
            Ok(None) => Ok(()),
            Ok(Some(text)) if is_disabled(&text) && Some(setting.key) == schedule => Ok(()),
            Ok(Some(text)) => check(setting.key, &text, settings).map_err(|error| {
                if text == *literal { error } else { format!("in the default: {error}").into() }
            }),
            Err(malformed) => Err(malformed),
        };
        if let Err(error) = checked {
            errors.on(&setting.value, error);
        }
    }
    check_lifetime(settings, errors);
}

/// The value of `key`, if it is there, valid and beyond the reach of configuration.
pub(crate) fn fixed<T: FromStr>(settings: &[Setting], key: Key) -> Option<T> {
    find(settings, key)?.fixed_text()?.trim().parse().ok()
}

/// What the text comes to with no configuration, or `None` if it needs some.
fn default_text(text: &str) -> Result<Option<String>, Box<dyn Error>> {
    // A key that is missing inside a default ends the reading early, so read with all keys set too.
    let all_set = resolve_placeholders(text, &|_| Some(String::new()));
    match all_set.and_then(|_| resolve_placeholders(text, &|_| None)) {
        Ok(text) => Ok(Some(text)),
        Err(Unresolved::Missing(_)) => Ok(None),
        Err(Unresolved::Malformed(error)) => Err(error.into()),
    }
}

fn check(key: Key, text: &str, siblings: &[Setting]) -> Checked {
    match key.kind() {
        Kind::Cron => check_cron(text, siblings)?,
        Kind::Period => check_period(key.name(), parse_duration(text)?)?,
        Kind::Span => check_span(key.name(), parse_duration(text)?)?,
        Kind::Instant(edge) => {
            // `local` would be the zone of the machine that compiles.
            let zone = fixed(siblings, Key::Zone).filter(|zone| *zone != Zone::LOCAL);
            parse_instant(text, zone.unwrap_or_default(), edge)?;
        }
        Kind::Zone => _ = text.parse::<Zone>()?,
        Kind::Dialect => _ = text.parse::<Dialect>()?,
        Kind::Window => _ = text.parse::<Window>()?,
        Kind::Days => _ = text.parse::<Days>()?,
        Kind::Count => check_count(key, parse_count(text)?)?,
        Kind::Priority => _ = parse_priority(text)?,
        Kind::Name => check_id(&key.name().replace('_', " "), text)?,
        Kind::Overlap => _ = text.parse::<Overlap>()?,
        Kind::Misfire => _ = text.parse::<Misfire>()?,
        Kind::Scope => _ = text.parse::<Scope>()?,
        Kind::Recovery => _ = text.parse::<Recovery>()?,
        Kind::KeyedLimit | Kind::Expression => {}
    }
    Ok(())
}

fn check_cron(text: &str, siblings: &[Setting]) -> Checked {
    if let Some(dialect) = fixed(siblings, Key::Dialect) {
        return Ok(Cron::parse_as(dialect, text).map(drop)?);
    }
    let may_fit_a_later_dialect = find(siblings, Key::Dialect).is_some()
        && [Dialect::Unix, Dialect::Spring, Dialect::Quartz]
            .into_iter()
            .any(|dialect| Cron::parse_as(dialect, text).is_ok());
    if !may_fit_a_later_dialect {
        text.parse::<Cron>()?;
    }
    Ok(())
}

fn check_count(key: Key, count: u32) -> Checked {
    match key {
        Key::MaxRuns => Trigger::after(Duration::ZERO).max_runs(count).validate(to_instant(0))?,
        Key::MaxConcurrent => Policy { max_concurrent: Some(count), ..Policy::DEFAULT }.check()?,
        Key::MaxCatchUp => Policy { max_catch_up: count, ..Policy::DEFAULT }.check()?,
        _ => {}
    }
    Ok(())
}

fn check_lifetime(settings: &[Setting], errors: &mut Errors) {
    let Some((start, end)) = find(settings, Key::Start).zip(find(settings, Key::End)) else {
        return;
    };
    let is_reversed_in = |zone: Zone| {
        let read = |setting: &Setting, edge| parse_instant(setting.fixed_text()?, zone, edge).ok();
        read(start, Edge::Start).zip(read(end, Edge::End)).is_some_and(|(start, end)| end < start)
    };
    let is_reversed = match fixed(settings, Key::Zone).filter(|zone| *zone != Zone::LOCAL) {
        Some(zone) => is_reversed_in(zone),
        // The zone is known only at start, so the mistake has to hold at both extremes.
        None => ["Etc/GMT+12", "Etc/GMT-14"].iter().all(|z| z.parse().is_ok_and(is_reversed_in)),
    };
    if is_reversed {
        errors.on(&end.value, "`end` is before `start`; move one, or the trigger could never fire");
    }
}
