//! Text for a terminal. Ids, data and errors come from anywhere, so whatever enters a [`Text`] is
//! first made [harmless].

pub mod progress;
pub mod step;
pub mod time;

use std::fmt::Display;

use scheduler_console::__json::OutcomeView;
use unicode_width::UnicodeWidthStr;

/// Stands for a value that there is none of.
pub const NONE: &str = "-";

/// How much of an error fits in a table, in characters.
const BRIEF: usize = 100;

#[derive(Default)]
pub struct Text(String);

impl Text {
    pub fn of(line: impl Display) -> Self {
        Self(harmless(&line.to_string()) + "\n")
    }

    pub fn of_lines(lines: &str) -> Self {
        Self(lines.lines().map(|line| Self::of(line).0).collect())
    }

    /// Columns as wide as their widest cell.
    pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Self {
        let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| harmless(&cell))).collect();
        let widths: [_; N] = std::array::from_fn(|column| {
            rows.iter().map(|row| row[column].width()).max().unwrap_or(0)
        });
        let mut text = String::new();
        for row in &rows {
            let last = row.iter().rposition(|cell| !cell.is_empty()).unwrap_or(0);
            for (cell, width) in row[..last].iter().zip(widths) {
                text += cell;
                text += &" ".repeat(width - cell.width() + 2);
            }
            text += &row[last];
            text.push('\n');
        }
        Self(text)
    }

    /// A table under its headings, or nothing if it has no rows.
    pub fn list<const N: usize>(
        headings: [&str; N],
        rows: impl ExactSizeIterator<Item = [String; N]>,
    ) -> Self {
        let headings = (rows.len() > 0).then(|| headings.map(String::from));
        Self::table(headings.into_iter().chain(rows))
    }

    /// The labels that have a value, each beside it. A value's later lines are indented, so that
    /// none can pass for a label.
    pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Self {
        let mut rows = Vec::new();
        for (mut label, value) in fields {
            for line in value.iter().flat_map(|value| value.lines()) {
                rows.push([std::mem::take(&mut label).to_owned(), line.to_owned()]);
            }
        }
        Self::table(rows)
    }

    /// Adds `more` after an empty line, if there is any.
    pub fn paragraph(&mut self, more: Self) {
        if !more.0.is_empty() {
            self.0.push('\n');
            self.0 += &more.0;
        }
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

/// Spells out the characters that would command a terminal, break a line or reorder it.
pub fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        let is_layout = matches!(
            character,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        );
        if character.is_control() || is_layout {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

pub fn or_none(value: Option<impl ToString>) -> String {
    value.map_or_else(|| NONE.to_owned(), |value| value.to_string())
}

/// `1 run`, `2 runs`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `failed: disk full`.
pub fn outcome(outcome: &OutcomeView) -> String {
    let kind = outcome.kind.replace('_', " ");
    outcome.message.as_ref().map_or(kind.clone(), |message| format!("{kind}: {message}"))
}

/// The start of the first line.
pub fn brief(text: &str) -> String {
    let text = text.trim_end();
    let start: String = text.lines().next().unwrap_or_default().chars().take(BRIEF).collect();
    if start.len() < text.len() { start + "…" } else { start }
}
