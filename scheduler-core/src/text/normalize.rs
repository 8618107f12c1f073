//! Undoes what keyboards, word processors and env files do to a setting, so that it is read as it
//! looks.

use std::borrow::Cow;
use std::ops::Range;

/// Opening and closing quotation marks.
const QUOTES: [(char, char); 5] = [('"', '"'), ('\'', '\''), ('`', '`'), ('“', '”'), ('‘', '’')];

/// The text without surrounding spaces and quotes or invisible characters, and with ASCII in place
/// of the characters that look like it.
pub(crate) fn normalize(text: &str) -> Cow<'_, str> {
    let inner = &text[unquoted(text)];
    if inner.is_ascii() { inner.into() } else { inner.chars().filter_map(plain).collect() }
}

/// The bytes of `text` that became `span` of its normalized form.
pub(crate) fn original_span(text: &str, span: Range<usize>) -> Option<Range<usize>> {
    let inner = unquoted(text);
    let (mut length, mut start) = (0, None);
    for (at, character) in text[inner.clone()].char_indices() {
        let Some(kept) = plain(character) else { continue };
        if length == span.start {
            start = Some(inner.start + at);
        }
        length += kept.len_utf8();
        if length == span.end {
            return Some(start?..inner.start + at + character.len_utf8());
        }
    }
    None
}

/// Soft hyphens, zero-width spaces and joiners, marks of direction, and the byte order mark.
pub(crate) fn is_invisible(character: char) -> bool {
    matches!(
        character,
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}'
            | '\u{fe0e}' | '\u{fe0f}' | '\u{feff}'
    )
}

pub(crate) fn is_quote(character: char) -> bool {
    QUOTES.iter().any(|(opening, closing)| character == *opening || character == *closing)
}

/// The bytes of `text` that are inside its spaces and pairs of quotes.
pub(crate) fn unquoted(text: &str) -> Range<usize> {
    let is_blank = |character: char| character.is_whitespace() || is_invisible(character);
    let mut inner = text.trim_matches(is_blank);
    while let Some(inside) = QUOTES
        .iter()
        .find_map(|(opening, closing)| inner.strip_prefix(*opening)?.strip_suffix(*closing))
    {
        inner = inside.trim_matches(is_blank);
    }
    let start = inner.as_ptr().addr() - text.as_ptr().addr();
    start..start + inner.len()
}

fn plain(character: char) -> Option<char> {
    match character {
        // The full-width forms are in ASCII's order.
        '！'..='～' => char::from_u32(u32::from(character) - u32::from('！') + u32::from('!')),
        '\u{2010}'..='\u{2015}' | '\u{2212}' => Some('-'),
        '∗' | '⁎' | '﹡' => Some('*'),
        '﹖' => Some('?'),
        '、' => Some(','),
        _ if character.is_whitespace() => Some(' '),
        _ if is_invisible(character) => None,
        _ => Some(character),
    }
}
