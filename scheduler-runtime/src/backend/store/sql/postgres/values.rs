//! How values reach PostgreSQL.
//!
//! sqlx takes two round trips for a statement with parameters, unless it prepares the statement by
//! name, which a pooler may break. With their values written as literals, any number of statements
//! take one.

use std::fmt::Write as _;

use crate::backend::store::sql::statement::{Cell, Params, Table, Value, storable};

/// An `E'…'` string means the same whatever `standard_conforming_strings` and `backslash_quote` are,
/// and sqlx always speaks UTF-8, in which no other character has a quote or a backslash in it.
pub(super) fn literal(value: &Value, to: &mut String) {
    match value {
        // After a minus sign, a bare negative number would begin a comment.
        Value::Int(number) => _ = write!(to, "({number})"),
        Value::Text(text) => {
            to.push_str("E'");
            escape(text, b'\'', '\'', to);
            to.push('\'');
        }
    }
}

/// Passes an array for each column, but only one value for a column that is the same in every row.
pub(super) fn table(table: &Table<'_>, params: &mut Params) -> String {
    let (mut columns, mut arrays, mut array_names) = (Vec::new(), Vec::new(), Vec::new());
    for (column, name) in table.names.iter().enumerate() {
        let cells = (0..table.rows).map(|row| (table.cell)(row, column));
        let first = (table.cell)(0, column);
        let kind = if let Cell::Int(_) = first { "bigint" } else { "text" };
        if let Some(constant) = table.constant(column) {
            let value = match constant {
                Cell::Int(Some(number)) => params.int(number),
                Cell::Text(Some(text)) => params.text(text),
                Cell::Int(None) | Cell::Text(None) => "NULL".into(),
            };
            columns.push(format!("CAST({value} AS {kind}) AS {name}"));
        } else {
            arrays.push(match joined(cells.clone()) {
                Some(text) => {
                    format!("string_to_array({}, chr(30))", params.add(Value::Text(text)))
                }
                None => format!("CAST({} AS {kind}[])", params.add(Value::Text(array(cells)))),
            });
            array_names.push(*name);
            columns.push(name.to_string());
        }
    }
    let from = match table.rows {
        1 => String::new(),
        rows if arrays.is_empty() => format!(" FROM generate_series(1, {rows})"),
        _ => format!(" FROM unnest({}) AS r ({})", arrays.join(", "), array_names.join(", ")),
    };
    format!("(SELECT {}{from}) AS r", columns.join(", "))
}

/// The texts between record separators, if each is there and has neither that nor a NUL. JSON never has,
/// and this spares it an array's escaping of all its quotes.
fn joined<'a>(cells: impl Iterator<Item = Cell<'a>>) -> Option<String> {
    let mut joined = String::new();
    for cell in cells {
        let Cell::Text(Some(text)) = cell else { return None };
        if text.as_bytes().contains(&0) || text.as_bytes().contains(&b'\x1e') {
            return None;
        }
        joined.extend([text, "\x1e"]);
    }
    joined.pop();
    Some(joined)
}

/// The text of an array.
fn array<'a>(cells: impl Iterator<Item = Cell<'a>>) -> String {
    let mut array = String::from("{");
    for cell in cells {
        match cell {
            Cell::Int(Some(number)) => _ = write!(array, "{number}"),
            Cell::Text(Some(text)) => {
                array.push('"');
                escape(&storable(text), b'"', '\\', &mut array);
                array.push('"');
            }
            Cell::Int(None) | Cell::Text(None) => array.push_str("NULL"),
        }
        array.push(',');
    }
    array.pop();
    array + "}"
}

/// Appends `text` with `before_quote` before each `quote`, and with each backslash doubled.
fn escape(text: &str, quote: u8, before_quote: char, to: &mut String) {
    if !text.as_bytes().contains(&quote) && !text.as_bytes().contains(&b'\\') {
        return to.push_str(text);
    }
    let mut start = 0;
    for (at, byte) in text.bytes().enumerate().filter(|(_, byte)| [quote, b'\\'].contains(byte)) {
        to.push_str(&text[start..at]);
        to.push(if byte == quote { before_quote } else { '\\' });
        start = at;
    }
    to.push_str(&text[start..]);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::store::sql::postgres::DIALECT;
    use crate::backend::store::sql::statement::Statement;

    #[test]
    fn no_value_leaves_its_literal_or_is_taken_for_a_placeholder() {
        let mut params = Params::new(&DIALECT);
        let sql = format!(
            "SELECT {}, 1-{}, '$user' FROM {}",
            params.text(r"é\'; $2 --"),
            params.int(-5),
            params.texts(&[r#"a","b\"#.into(), "NULL'\0".into()])
        );
        let mut text = String::new();
        Statement { sql, params }.write_inline(literal, &mut text);
        let array = "E'{\"a\\\\\",\\\\\"b\\\\\\\\\",\"NULL''\u{1}\"}'";
        let table =
            format!("(SELECT value FROM unnest(CAST({array} AS text[])) AS r (value)) AS r");
        assert_eq!(text, format!(r"SELECT E'é\\''; $2 --', 1-(-5), '$user' FROM {table}"));
    }
}
