//! Parses a zone: an IANA name, or an offset as Java writes it.

use std::str::FromStr;

use super::{MAX_OFFSET_MINUTES, Rules, Zone, iana};
use crate::error::ParseError;
use crate::text::{closest, normalize, quoted};

impl FromStr for Zone {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let name = normalize(text).replace(' ', "_");
        if name.eq_ignore_ascii_case("local") {
            return Ok(Self::LOCAL);
        }
        if name.eq_ignore_ascii_case("utc") || name.eq_ignore_ascii_case("z") {
            return Ok(Self::UTC);
        }
        let unreadable = |error| {
            let name = quoted(text);
            ParseError::new(format!("the rules of {name} can't be read ({error}); update `jiff`"))
        };
        // Names come first, because `GMT+0` is one and stores hold it as it is spelt.
        if let Some(position) = iana::load(&name).map_err(unreadable)? {
            return Ok(Self::of(Rules::Named(position)));
        }
        match offset_minutes(&name) {
            Some(0) => Ok(Self::UTC),
            Some(minutes) => Ok(Self::of(Rules::Fixed(minutes))),
            None => Err(ParseError::new(format!(
                "unknown time zone {}; {}",
                quoted(text),
                advice(&name)
            ))),
        }
    }
}

impl Zone {
    /// Whether `word` was probably meant as a zone, even if it is misspelt or an abbreviation.
    pub(crate) fn is_suggested_by(word: &str) -> bool {
        const ABBREVIATIONS: [&str; 14] = [
            "PST", "PDT", "MDT", "CST", "CDT", "EDT", "BST", "CEST", "EEST", "IST", "JST", "KST",
            "AEST", "AEDT",
        ];
        let is_area = |(area, _): (&str, &str)| {
            let mut areas = iana::names().filter_map(|name| Some(name.split_once('/')?.0));
            areas.any(|known| known.eq_ignore_ascii_case(area))
        };
        word.parse::<Self>().is_ok()
            || word.split_once('/').is_some_and(is_area)
            || ABBREVIATIONS.iter().any(|known| known.eq_ignore_ascii_case(word))
    }
}

/// Reads `+8`, `-0330` or `+05:30`, alone or after `GMT`, `UTC` or `UT`, as minutes ahead of UTC.
fn offset_minutes(name: &str) -> Option<i16> {
    let name = name.to_ascii_uppercase();
    let unprefixed = ["GMT", "UTC", "UT"].iter().find_map(|prefix| name.strip_prefix(prefix));
    let (sign, time) = unprefixed.unwrap_or(&name).trim_start_matches('_').split_at_checked(1)?;
    let time = time.trim_start_matches('_');
    let (hours, minutes) = match time.split_once(':') {
        Some((hours, rest)) => (hours, rest.strip_suffix(":00").unwrap_or(rest)),
        None if time.len() > 2 => time.split_at_checked(time.len() - 2)?,
        None => (time, "00"),
    };
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    if !is_digits(hours) || !is_digits(minutes) || hours.len() > 2 || minutes.len() != 2 {
        return None;
    }
    let (hours, minutes): (i16, i16) = (hours.parse().ok()?, minutes.parse().ok()?);
    let total = hours * 60 + minutes;
    match sign {
        _ if minutes > 59 || total > MAX_OFFSET_MINUTES => None,
        "+" => Some(total),
        "-" => Some(-total),
        _ => None,
    }
}

fn advice(name: &str) -> String {
    // The nearest name to a faulty offset is one like `Etc/GMT+8`, whose sign is reversed.
    if name.contains(|character: char| character.is_ascii_digit()) {
        return "write an offset from UTC as `+08:00`, `-03:30` or `GMT+8`, of 18 hours at most, or \
                use an IANA name such as `Asia/Shanghai`"
            .to_owned();
    }
    let city = iana::names()
        .find(|full| full.rsplit('/').next().is_some_and(|city| city.eq_ignore_ascii_case(name)));
    match city.or_else(|| closest(name, iana::names().filter(|full| full.contains('/')))) {
        Some(near) => format!("did you mean `{near}`?"),
        None => {
            "use an IANA name such as `Europe/Berlin`, an offset such as `+08:00`, `UTC` or `local`"
                .to_owned()
        }
    }
}
