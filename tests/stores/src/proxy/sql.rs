//! Recognizing the same SQL when its values differ.

/// Has `?` for each string and number, and single spaces. It drops comments.
pub(super) fn masked(sql: &[u8]) -> String {
    let (mut masked, mut rest) = (Vec::new(), sql);
    loop {
        let is_in_word =
            masked.last().is_some_and(|last: &u8| last.is_ascii_alphanumeric() || *last == b'_');
        let (next, after) = match rest {
            [] | [0] => return String::from_utf8_lossy(&masked).trim().into(),
            [b'E', b'\'', text @ ..] if !is_in_word => (b'?', after_string(text, true)),
            [b'\'', text @ ..] => (b'?', after_string(text, false)),
            [b'-', b'0'..=b'9', more @ ..] | [b'0'..=b'9', more @ ..] if !is_in_word => {
                (b'?', skip(more, u8::is_ascii_digit))
            }
            [b'-', b'-', comment @ ..] => (b' ', skip(comment, |byte| *byte != b'\n')),
            [space, after @ ..] if space.is_ascii_whitespace() => (b' ', after),
            [byte, after @ ..] => (*byte, after),
        };
        if next != b' ' || masked.last() != Some(&b' ') {
            masked.push(next);
        }
        rest = after;
    }
}

/// Whether the last statement of some masked SQL commits or rolls back.
pub(super) fn ends_transaction(sql: &str) -> bool {
    let last = sql.rsplit(';').map(str::trim).find(|statement| !statement.is_empty());
    matches!(last, Some("COMMIT" | "ROLLBACK"))
}

fn skip(text: &[u8], is_skipped: impl Fn(&u8) -> bool) -> &[u8] {
    &text[text.iter().take_while(|byte| is_skipped(byte)).count()..]
}

/// `text` follows a string's opening quote.
fn after_string(mut text: &[u8], has_escapes: bool) -> &[u8] {
    loop {
        text = match text {
            [b'\\', _, rest @ ..] if has_escapes => rest,
            [b'\'', b'\'', rest @ ..] => rest,
            [b'\'', rest @ ..] => return rest,
            [_, rest @ ..] => rest,
            [] => return text,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_masked_and_names_are_kept() {
        let sql = r"-- It's a comment.
            SELECT int8(-12), E'it''s \'; COMMIT\\', '\'  FROM t1 LIMIT 1024;";
        assert_eq!(masked(sql.as_bytes()), "SELECT int8(?), ?, ? FROM t1 LIMIT ?;");
    }

    #[test]
    fn only_a_last_statement_ends_a_transaction() {
        assert!(ends_transaction("DELETE FROM t; COMMIT;") && ends_transaction("ROLLBACK"));
        assert!(!ends_transaction("BEGIN ISOLATION LEVEL READ COMMITTED"));
        assert!(!ends_transaction("ROLLBACK TO SAVEPOINT s"));
    }
}
