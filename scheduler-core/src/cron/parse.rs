//! Parses a whole expression into its pattern.

use super::dates::{Dates, Weekdays, Years};
use super::field::{self, Field, Token};
use super::pattern::Pattern;
use super::times::Times;
use super::{Dialect, Expression, mistakes};
use crate::days::WEEKDAY_NAMES;
use crate::error::ParseError;
use crate::text::normalize::original_span;
use crate::text::{check_length, normalize, quoted};

const SHORTHANDS: [(&str, &str); 7] = [
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
    ("@monthly", "0 0 1 * *"),
    ("@weekly", "0 0 * * 0"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@hourly", "0 * * * *"),
];

pub(super) fn parse(text: &str, dialect: Option<Dialect>) -> Result<Expression, ParseError> {
    check_length("cron expression", text)?;
    mistakes::check_invisible(text)?;
    mistakes::check_digits(text)?;
    let clean = normalize(text);
    parse_normalized(&clean, dialect).map_err(|error| {
        let error = mistakes::diagnose(&clean, dialect).unwrap_or(error);
        error.map_span(|span| original_span(text, span))
    })
}

pub(super) fn parse_normalized(
    text: &str,
    dialect: Option<Dialect>,
) -> Result<Expression, ParseError> {
    if text.starts_with('@') {
        return shorthand(text, dialect.unwrap_or(Dialect::Unix));
    }
    let tokens = tokens(text);
    let read_as = dialect_for(text, tokens.len(), dialect)?;
    let pattern = pattern(&tokens, read_as)?;

    // What is kept for printing must mean the same when it is read back with no dialect.
    let mut fields: Vec<_> = tokens.iter().map(|token| token.text).collect();
    if let [_, _, _, day, _, weekday] = tokens[..] {
        let spring = field::weekdays(weekday, Dialect::Spring);
        if let (Ok(spring), Ok(quartz)) = (spring, field::weekdays(weekday, Dialect::Quartz))
            && spring != quartz
        {
            match dialect {
                Some(Dialect::Quartz) => fields.push("*"),
                Some(_) if day.text == "?" => fields[3] = "*",
                None if day.text == "?" => return Err(ambiguous(weekday, spring, quartz)),
                _ => {}
            }
        }
    }
    let text = fields.join(" ");
    check_length("cron expression, with `*` for its year,", &text)?;
    Ok(Expression { pattern, dialect: read_as, text: text.into() })
}

fn shorthand(text: &str, dialect: Dialect) -> Result<Expression, ParseError> {
    let Some((name, fields)) = SHORTHANDS.iter().find(|(name, _)| name.eq_ignore_ascii_case(text))
    else {
        let names = SHORTHANDS.map(|(name, _)| name).join(", ");
        let advice = match text.eq_ignore_ascii_case("@reboot") {
            true => {
                r#"; for one run at the start, write `initial_delay = "0s"` in place of `cron`"#
            }
            false => "",
        };
        return Err(ParseError::new(format!(
            "unknown cron shorthand {}; allowed are {names}{advice}",
            quoted(text)
        )));
    };
    Ok(Expression {
        pattern: pattern(&tokens(fields), Dialect::Unix)?,
        dialect,
        text: (*name).into(),
    })
}

pub(super) fn tokens(text: &str) -> Vec<Token<'_>> {
    let start_of = |part: &str| part.as_ptr().addr() - text.as_ptr().addr();
    text.split_whitespace().map(|part| Token { text: part, start: start_of(part) }).collect()
}

fn dialect_for(text: &str, count: usize, given: Option<Dialect>) -> Result<Dialect, ParseError> {
    let needs = match (given, count) {
        (None | Some(Dialect::Unix), 5) => return Ok(Dialect::Unix),
        (None | Some(Dialect::Spring), 6) => return Ok(Dialect::Spring),
        (None, 7) | (Some(Dialect::Quartz), 6 | 7) => return Ok(Dialect::Quartz),
        (None, _) => "write 5 (minute hour day month weekday), 6 (seconds first) or 7 (year last)",
        (Some(Dialect::Unix), _) => "the unix dialect has 5 (minute hour day month weekday)",
        (Some(Dialect::Spring), _) => {
            "the spring dialect has 6 (second minute hour day month weekday)"
        }
        (Some(Dialect::Quartz), _) => {
            "the quartz dialect has 6 or 7 (second minute hour day month weekday [year])"
        }
    };
    let plural = if count == 1 { "" } else { "s" };
    Err(ParseError::new(format!(
        "the cron expression {} has {count} field{plural}; {needs}",
        quoted(text)
    )))
}

/// The caller has checked that `tokens` has as many fields as the dialect takes.
fn pattern(tokens: &[Token<'_>], dialect: Dialect) -> Result<Pattern, ParseError> {
    let (seconds, rest) = match dialect {
        Dialect::Unix => (1, tokens),
        _ => (Field::Second.set(tokens[0])?, &tokens[1..]),
    };
    let [minute, hour, day, month, weekday] = std::array::from_fn(|position| rest[position]);
    let is_open = |token: Token<'_>| token.text.starts_with(['*', '?']);
    Ok(Pattern {
        times: Times {
            seconds,
            minutes: Field::Minute.set(minute)?,
            hours: Field::Hour.set(hour)?,
        },
        dates: Dates {
            month_days: field::month_days(day)?,
            months: Field::Month.set(month)? as u16,
            weekdays: field::weekdays(weekday, dialect)?,
            either: dialect == Dialect::Unix && !is_open(day) && !is_open(weekday),
            years: rest
                .get(5)
                .filter(|year| year.text != "*")
                .map(|year| years(*year))
                .transpose()?,
        },
        is_wildcard: is_open(minute) || is_open(hour),
    })
}

fn years(token: Token<'_>) -> Result<Box<Years>, ParseError> {
    let mut years = Box::<Years>::default();
    Field::Year.values(token, |year| years.insert(year))?;
    Ok(years)
}

fn ambiguous(token: Token<'_>, spring: Weekdays, quartz: Weekdays) -> ParseError {
    let names = |days: Weekdays| {
        let set = days.by_week.iter().fold(days.last, |all, week| all | week);
        let named = WEEKDAY_NAMES.iter().enumerate().filter(|(weekday, _)| set >> weekday & 1 == 1);
        named.map(|(_, name)| *name).collect::<Vec<_>>().join("/")
    };
    ParseError::new(format!(
        "ambiguous {} in the weekday field: it is {} in Spring and {} in Quartz; write the day's name \
         (such as `MON`), or set `dialect` to \"spring\" or \"quartz\"",
        quoted(token.text),
        names(spring),
        names(quartz),
    ))
    .at(token.span())
}
