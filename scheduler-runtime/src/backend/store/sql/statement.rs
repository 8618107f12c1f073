//! A statement and its parameters. Users' text is never part of the SQL that this crate composes.

use std::borrow::Cow;
use std::fmt::Display;

use smol_str::SmolStr;

use super::dialect::Dialect;

/// One statement, in which `$1` stands for the first value.
pub(super) struct Statement {
    pub sql: String,
    pub params: Params,
}

/// Each method adds some values, and returns the SQL that stands for them.
#[derive(Clone)]
pub(super) struct Params {
    dialect: &'static Dialect,
    pub values: Vec<Value>,
    /// One of the values is from a [`Column::Content`].
    pub has_content: bool,
}

#[derive(Clone)]
pub(super) enum Value {
    Int(i64),
    Text(String),
}

/// A column of a [`Table`]: its name, and how to get its value from an item.
pub(super) enum Column<T> {
    Int(&'static str, fn(&T) -> Option<i64>),
    /// A number by which rows are looked up.
    Key(&'static str, fn(&T) -> Option<i64>),
    Text(&'static str, fn(&T) -> Option<&str>),
    /// Text that may hold a job's data, output or error, and so has to stay out of logs.
    Content(&'static str, fn(&T) -> Option<&str>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cell<'a> {
    Int(Option<i64>),
    Text(Option<&'a str>),
}

/// Rows to pass to a statement. There is at least one.
pub(super) struct Table<'a> {
    pub names: Vec<&'static str>,
    /// Says of a column whether it is a [`Column::Key`].
    is_key: &'a dyn Fn(usize) -> bool,
    pub rows: usize,
    /// Takes a row and a column.
    pub cell: &'a dyn Fn(usize, usize) -> Cell<'a>,
}

impl<'a> Table<'a> {
    /// The value of a column that is the same in every row, and so needs passing only once. Part of a key
    /// is never passed that way, since the planner would scan for it and join on the rest.
    pub fn constant(&self, column: usize) -> Option<Cell<'a>> {
        let (first, is_key) = ((self.cell)(0, column), (self.is_key)(column));
        (1..self.rows).all(|row| !is_key && (self.cell)(row, column) == first).then_some(first)
    }
}

const VALUE: Column<SmolStr> = Column::Text("value", |value| Some(value));

impl Params {
    pub fn new(dialect: &'static Dialect) -> Self {
        Self { dialect, values: Vec::new(), has_content: false }
    }

    pub fn add(&mut self, value: Value) -> String {
        self.values.push(value);
        format!("${}", self.values.len())
    }

    pub fn int(&mut self, value: i64) -> String {
        self.add(Value::Int(value))
    }

    pub fn text(&mut self, value: &str) -> String {
        self.add(Value::Text(storable(value).into()))
    }

    /// What follows a column to test that it is one of `values`.
    pub fn one_of(&mut self, values: &[SmolStr]) -> String {
        (self.dialect.one_of)(&format!("SELECT value FROM {}", self.texts(values)))
    }

    /// A further condition that `column` is none of `values`, if there are any.
    pub fn none_of(&mut self, column: &str, values: &[SmolStr]) -> String {
        match values {
            [] => String::new(),
            values => format!("AND NOT ({column} {})", self.one_of(values)),
        }
    }

    /// A table named `r`, with `values` in the column `value`.
    pub fn texts(&mut self, values: &[SmolStr]) -> String {
        self.table(values, &[&[VALUE]])
    }

    /// A table named `r`, with a row for each item.
    pub fn table<T>(&mut self, items: &[T], columns: &[&[Column<T>]]) -> String {
        let columns = Vec::from_iter(columns.iter().copied().flatten());
        if items.is_empty() {
            let null = |own: &&Column<T>| match own {
                Column::Int(name, _) | Column::Key(name, _) => {
                    format!("CAST(NULL AS bigint) AS {name}")
                }
                _ => format!("CAST(NULL AS text) AS {}", own.name()),
            };
            return format!(
                "(SELECT {} WHERE false) AS r",
                comma_separated(columns.iter().map(null))
            );
        }
        self.has_content |= columns.iter().any(|own| match own {
            Column::Content(_, get) => items.iter().any(|item| get(item).is_some()),
            Column::Int(..) | Column::Key(..) | Column::Text(..) => false,
        });
        let cell = |row: usize, column: usize| match columns[column] {
            Column::Int(_, get) | Column::Key(_, get) => Cell::Int(get(&items[row])),
            Column::Text(_, get) | Column::Content(_, get) => Cell::Text(get(&items[row])),
        };
        let names = columns.iter().map(|own| own.name()).collect();
        let is_key = &|column: usize| matches!(columns[column], Column::Key(..));
        (self.dialect.table)(&Table { names, is_key, rows: items.len(), cell: &cell }, self)
    }
}

impl Statement {
    /// Appends the statement with each placeholder replaced by what `literal` writes for its value.
    /// Only the statement's own SQL is searched for placeholders, and never a value.
    pub fn write_inline(&self, literal: fn(&Value, &mut String), to: &mut String) {
        let mut parts = self.sql.split('$');
        to.extend(parts.next());
        for part in parts {
            let rest = part.trim_start_matches(|letter: char| letter.is_ascii_digit());
            let position = part[..part.len() - rest.len()].parse::<usize>().ok();
            match position.and_then(|position| self.params.values.get(position.checked_sub(1)?)) {
                Some(value) => {
                    literal(value, to);
                    to.push_str(rest);
                }
                None => to.extend(["$", part]),
            }
        }
    }
}

impl<T> Column<T> {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Int(name, _)
            | Self::Key(name, _)
            | Self::Text(name, _)
            | Self::Content(name, _) => name,
        }
    }
}

pub(super) fn names<T>(columns: &[&[Column<T>]]) -> String {
    comma_separated(columns.iter().copied().flatten().map(Column::name))
}

/// The same, as columns of `table`.
pub(super) fn names_in<T>(table: &str, columns: &[&[Column<T>]]) -> String {
    comma_separated(columns.iter().copied().flatten().map(|own| format!("{table}.{}", own.name())))
}

/// Sets each column from the table `r`.
pub(super) fn assignments<T>(columns: &[&[Column<T>]]) -> String {
    comma_separated(
        columns.iter().copied().flatten().map(|column| format!("{0} = r.{0}", column.name())),
    )
}

pub(super) fn comma_separated(items: impl Iterator<Item = impl Display>) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// PostgreSQL's text can't hold a NUL. The replacement is a control character, so it is in no id.
pub(super) fn storable(text: &str) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{1}").into() } else { text.into() }
}
