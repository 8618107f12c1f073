use std::time::Duration;

use super::{check_length, quoted};
use crate::error::ParseError;

/// Reads `500ms`, `1h 30m`, `PT5S`, or `5000` (milliseconds), in any letter case.
pub fn parse_duration(text: &str) -> Result<Duration, ParseError> {
    check_length("duration", text)?;
    let refuse = |why: &str| ParseError::new(format!("{} is not a duration: {why}", quoted(text)));
    let uneven =
        || refuse("months and years have no fixed length; write days, or use a cron expression");

    let lower = text.trim().to_lowercase();
    if lower.starts_with('-') {
        return Err(refuse("it can't be negative"));
    }
    let units = if lower.bytes().all(|byte| byte.is_ascii_digit()) {
        lower + "ms"
    } else if let Some(iso) = lower.strip_prefix('p') {
        let (date, time) = iso.split_once('t').unwrap_or((iso, ""));
        if date.contains('m') {
            return Err(uneven());
        }
        format!("{date}{time}")
    } else {
        lower.replace(", ", " ").replace(" and ", " ")
    };
    let mut words = units.split(|character: char| !character.is_alphabetic());
    if words.any(|word| word.starts_with("mo") || word.starts_with('y')) {
        return Err(uneven());
    }
    humantime::parse_duration(&units).map_err(|error| match error {
        humantime::DurationError::NumberOverflow => refuse("it is too long or too precise"),
        _ => refuse("write milliseconds (`5000`), units (`500ms`, `5s`, `1h 30m`, `2d`) or ISO 8601 (`PT5S`)"),
    })
}
