//! Better messages for common mistakes, where the parser's own error would mislead. Most of them
//! are another scheduler's syntax.

use super::Dialect;
use super::field::Token;
use super::parse::{parse_normalized, tokens};
use crate::error::ParseError;
use crate::text::duration::parse_duration;
use crate::text::normalize::{is_invisible, is_quote, unquoted};
use crate::text::{is_disabled, normalize, quoted};
use crate::zone::Zone;

/// The fewest fields that any dialect has.
const MIN_FIELDS: usize = 5;

/// Refuses an invisible character inside a field, where it may have been meant as a space. To drop
/// it would join two fields, and the rest could still parse, in another dialect.
pub(super) fn check_invisible(text: &str) -> Result<(), ParseError> {
    let inner = unquoted(text);
    for token in tokens(&text[inner.clone()]) {
        let field = token.text.trim_matches(is_invisible);
        if let Some(character) = field.chars().find(|character| is_invisible(*character)) {
            let message = format!(
                "the cron expression has an invisible character, U+{:04X}, inside {}; remove it, or \
                 put a space in its place",
                u32::from(character),
                quoted(&normalize(field))
            );
            let span = Token { start: inner.start + token.start, ..token }.span();
            return Err(ParseError::new(message).at(span));
        }
    }
    Ok(())
}

/// Refuses full-width digits, which are invalid in every dialect's reference cases.
pub(super) fn check_digits(text: &str) -> Result<(), ParseError> {
    let Some((at, digit)) = text.match_indices(|character| matches!(character, '０'..='９')).next()
    else {
        return Ok(());
    };
    let clean = quoted(&normalize(text));
    let message = format!("the cron expression has a full-width digit, `{digit}`; write {clean}");
    Err(ParseError::new(message).at(at..at + digit.len()))
}

/// The real cause, if it is a known one, for which the normalized `text` has failed to parse.
pub(super) fn diagnose(text: &str, dialect: Option<Dialect>) -> Option<ParseError> {
    other_schedule(text).or_else(|| aws(text, dialect)).or_else(|| misplaced(&tokens(text)))
}

/// Recognizes a schedule that belongs under another key than `cron`.
fn other_schedule(text: &str) -> Option<ParseError> {
    if is_disabled(text) {
        return Some(ParseError::new(
            "`-` is not a cron expression; it disables a trigger in `#[scheduled]` and in a \
             deserialized `Trigger`, and elsewhere you leave the trigger out",
        ));
    }
    let has_unit = text.ends_with(char::is_alphabetic);
    let period = (after(text, "@every ").or_else(|| argument(text, "rate")))
        .or_else(|| (has_unit && parse_duration(text).is_ok()).then_some(text));
    let (what, key, value) = match period {
        Some(period) => ("an interval", "fixed_rate", period),
        None => ("one time", "at", argument(text, "at")?),
    };
    Some(ParseError::new(format!(
        "{} is {what}, not a cron expression; write {} in place of `cron`",
        quoted(text),
        quoted(&format!("{key} = \"{}\"", value.trim()))
    )))
}

/// Recognizes an AWS expression: Quartz's fields without the second, often inside `cron(…)`. One of
/// its day fields is always `?`, in a position where a six-field expression can't have one.
fn aws(text: &str, dialect: Option<Dialect>) -> Option<ParseError> {
    let wrapped = argument(text, "cron").map(normalize);
    let fields: Vec<_> = wrapped.as_deref().unwrap_or(text).split_whitespace().collect();
    let is_aws = matches!(fields[..], [_, _, "?", _, _, _] | [_, _, _, _, "?", _]);
    let written = fields.join(" ");
    if !is_aws {
        return wrapped.as_ref().map(|_| {
            let advice = format!("write {} alone", quoted(&written));
            ParseError::new(format!("`cron(…)` is not part of the expression; {advice}"))
        });
    }
    let ours = format!("0 {written}");
    let shown = quoted(&ours);
    let advice = match parse_normalized(&ours, Some(Dialect::Quartz)) {
        Ok(_) if dialect.is_none_or(|dialect| dialect == Dialect::Quartz) => {
            format!("write {shown}")
        }
        Ok(_) => format!("write {shown} in the quartz dialect"),
        // Five fields followed by a zone also make six words, and `misplaced` explains that better.
        Err(_) if wrapped.is_none() && misplaced(&tokens(text)).is_some() => return None,
        Err(error) => format!("put `0` for the second first, and correct this: {error}"),
    };
    Some(ParseError::new(format!(
        "{} looks like an AWS cron expression, which has a year but no second; {advice}",
        quoted(text)
    )))
}

/// Finds the first word that isn't a cron field, or that shifts the fields after it.
fn misplaced(tokens: &[Token<'_>]) -> Option<ParseError> {
    let is_shorthand = tokens.first()?.text.starts_with('@');
    tokens.iter().enumerate().find_map(|(position, token)| {
        let is_past_fields = position >= if is_shorthand { 1 } else { MIN_FIELDS };
        let is_before_fields = position == 0 && tokens.len() > MIN_FIELDS;
        let word = token.text;
        let is_before_comma = tokens.get(position + 1).is_some_and(|next| next.text == ",");
        let advice = if word.ends_with(',') || is_before_comma {
            "a space ends a field, so write a list without spaces, as in `MON,WED`, and with no comma at its end"
        } else if word.to_ascii_uppercase().contains("TZ=")
            || ((is_past_fields || is_before_fields) && is_zone(word))
        {
            "a zone is not part of the expression; set `zone`"
        } else if word.contains(is_quote) {
            "a quotation mark is not part of the expression; remove it"
        } else if word.split(',').any(is_hash) {
            "`H` is Jenkins's way to spread jobs out; write a number, or `*` before a step, and set `jitter`"
        } else if word.contains('~') {
            "`~` for a random value is not supported; write a number and set `jitter`, or a range as `a-b`"
        } else if is_past_fields && word.starts_with('#') {
            "a comment is not part of the expression; remove it"
        } else if is_past_fields && is_path(word) {
            "a command is not part of the expression; remove it"
        } else {
            return None;
        };
        let message = format!("invalid {} in the cron expression: {advice}", quoted(word));
        Some(ParseError::new(message).at(token.span()))
    })
}

/// A bare `-5` is more likely the end of a range than an offset.
fn is_zone(word: &str) -> bool {
    let word = word.trim_matches(['(', ')', '[', ']']);
    (!word.starts_with('-') || word.contains(':')) && Zone::is_suggested_by(word)
}

fn is_hash(item: &str) -> bool {
    after(item, "H").is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '(']))
}

/// A step such as `/5` also starts with a slash.
fn is_path(word: &str) -> bool {
    let rest = word.trim_start_matches('.').strip_prefix('/');
    rest.is_some_and(|rest| rest.starts_with(char::is_alphabetic))
}

/// What is between the brackets of `name(…)`.
fn argument<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    after(text, name)?.trim_start().strip_prefix('(')?.strip_suffix(')')
}

/// What follows `prefix`, in any letter case.
fn after<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}
