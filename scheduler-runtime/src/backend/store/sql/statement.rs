//! A statement's parameters. Users' text reaches SQL only as a parameter, or in hexadecimal.

use std::borrow::Cow;
use std::fmt::Display;

use smol_str::SmolStr;
use sqlx::error::BoxDynError;

use super::registry::Arguments;

/// Each method binds some values, and returns the SQL that stands for them.
pub(super) struct Params {
    pub arguments: Arguments,
    /// The first failure to encode a value.
    pub error: Option<BoxDynError>,
}

/// The SQL that stands for values which have been bound.
pub(super) type Bound = Result<String, BoxDynError>;

/// A column to bind: its name, and how to get its value from an item.
pub(super) enum Column<T> {
    Int(&'static str, fn(&T) -> Option<i64>),
    Text(&'static str, fn(&T) -> Option<&str>),
}

pub(super) const VALUE: Column<SmolStr> = Column::Text("value", |value| Some(value));

impl Params {
    fn bind(&mut self, add: impl FnOnce(&mut Arguments) -> Bound) -> String {
        add(&mut self.arguments)
            .map_err(|error| _ = self.error.get_or_insert(error))
            .unwrap_or_default()
    }

    pub fn int(&mut self, value: i64) -> String {
        self.bind(|arguments| arguments.int(value))
    }

    pub fn text(&mut self, value: &str) -> String {
        self.bind(|arguments| arguments.text(&storable(value)))
    }

    /// What follows a column to test that it is one of `values`.
    pub fn one_of(&mut self, values: &[SmolStr]) -> String {
        self.bind(|arguments| arguments.one_of(values))
    }

    /// A table named `r`, with `values` in the column `value`.
    pub fn texts(&mut self, values: &[SmolStr]) -> String {
        self.table(values, &[&[VALUE]])
    }

    /// A table named `r`, with a row for each item.
    pub fn table<T>(&mut self, items: &[T], columns: &[&[Column<T>]]) -> String {
        self.bind(|arguments| arguments.table(items, columns))
    }
}

/// Binds one value, and returns its placeholder.
pub(super) fn bind<'t, A: sqlx::Arguments>(
    arguments: &mut A,
    value: impl sqlx::Encode<'t, A::Database> + sqlx::Type<A::Database>,
) -> Bound {
    arguments.add(value).map(|()| format!("${}", arguments.len()))
}

impl<T> Column<T> {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Int(name, _) | Self::Text(name, _) => name,
        }
    }
}

pub(super) fn names<T>(columns: &[&[Column<T>]]) -> String {
    comma_separated(columns.iter().copied().flatten().map(Column::name))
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
