//! SQL that both databases can run. Users' text reaches it only as a parameter, or in hexadecimal.

use std::borrow::Cow;
use std::fmt::Display;

use smol_str::SmolStr;
use sqlx::Arguments as _;

#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(dead_code, reason = "a build with one of the two features has only that one")]
pub(super) enum Dialect {
    Postgres,
    Sqlite,
}

/// A statement's parameters. Each method adds some, and returns the SQL that stands for them.
pub(super) struct Params {
    pub arguments: Arguments,
    count: usize,
    /// The first that couldn't be encoded.
    pub error: Option<sqlx::error::BoxDynError>,
}

pub(super) enum Arguments {
    #[cfg(feature = "postgres")]
    Postgres(sqlx::postgres::PgArguments),
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::sqlite::SqliteArguments),
}

/// A column of the rows that one statement writes: its name, and its value for an item.
pub(super) enum Column<T> {
    Int(&'static str, fn(&T) -> Option<i64>),
    Text(&'static str, fn(&T) -> Option<&str>),
}

impl Dialect {
    pub fn choose<T>(self, postgres: T, sqlite: T) -> T {
        if self == Self::Postgres { postgres } else { sqlite }
    }

    /// `text`, for a statement that can have no parameters.
    pub fn literal(self, text: &str) -> String {
        let hex: String = text.bytes().map(|byte| format!("{byte:02x}")).collect();
        match self {
            Self::Postgres => format!("convert_from(decode('{hex}', 'hex'), 'UTF8')"),
            Self::Sqlite => format!("CAST(x'{hex}' AS text)"),
        }
    }

    /// An aggregate that gathers texts into a JSON array.
    pub fn gathered(self, text: &str) -> String {
        match self {
            Self::Postgres => format!("COALESCE(json_agg({text}), '[]')::text"),
            Self::Sqlite => format!("json_group_array({text})"),
        }
    }

    /// A table of the texts in a JSON array, in the column `value`.
    pub fn elements(self, array: &str) -> String {
        match self {
            Self::Postgres => format!("json_array_elements_text({array}::json)"),
            Self::Sqlite => format!("json_each({array})"),
        }
    }
}

/// Adds a value that both databases take.
macro_rules! add {
    ($params:expr, $value:expr) => {{
        let added = match &mut $params.arguments {
            #[cfg(feature = "postgres")]
            Arguments::Postgres(arguments) => arguments.add($value),
            #[cfg(feature = "sqlite")]
            Arguments::Sqlite(arguments) => arguments.add($value),
        };
        $params.name(added)
    }};
}

impl Params {
    pub fn new(arguments: Arguments) -> Self {
        Self { arguments, count: 0, error: None }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    fn name(&mut self, added: Result<(), sqlx::error::BoxDynError>) -> String {
        self.error = self.error.take().or(added.err());
        self.count += 1;
        format!("${}", self.count)
    }

    pub fn int(&mut self, value: i64) -> String {
        add!(self, value)
    }

    pub fn text(&mut self, value: &str) -> String {
        add!(self, &*storable(value))
    }

    /// What follows a column to test that it is one of `values`.
    pub fn among(&mut self, values: &[SmolStr]) -> String {
        match self.arguments {
            #[cfg(feature = "postgres")]
            Arguments::Postgres(_) => {
                format!("= ANY ({})", self.array(values, &Column::Text("", |value| Some(value))))
            }
            #[cfg(feature = "sqlite")]
            Arguments::Sqlite(_) => format!("IN (SELECT value FROM {})", self.texts(values)),
        }
    }

    /// A table named `r`, with `values` in the column `value`.
    pub fn texts(&mut self, values: &[SmolStr]) -> String {
        self.table(values, &[&[Column::Text("value", |value| Some(value))]])
    }

    /// A table named `r`, with a row for each item.
    pub fn table<T>(&mut self, items: &[T], columns: &[&[Column<T>]]) -> String {
        let each = || columns.iter().copied().flatten();
        match self.arguments {
            #[cfg(feature = "postgres")]
            Arguments::Postgres(_) => {
                let arrays = listed(each().map(|column| self.array(items, column)));
                format!("unnest({arrays}) AS r ({})", names(columns))
            }
            #[cfg(feature = "sqlite")]
            Arguments::Sqlite(_) => {
                #[derive(serde::Serialize)]
                #[serde(untagged)]
                enum Cell<'a> {
                    Int(Option<i64>),
                    Text(Option<Cow<'a, str>>),
                }
                let row = |item| {
                    Vec::from_iter(each().map(|column| match column {
                        Column::Int(_, get) => Cell::Int(get(item)),
                        Column::Text(_, get) => Cell::Text(get(item).map(storable)),
                    }))
                };
                let rows = serde_json::to_string(&Vec::from_iter(items.iter().map(row)));
                let rows = add!(self, rows.unwrap_or_default());
                let fields = each().enumerate();
                let fields =
                    fields.map(|(at, column)| format!("value ->> {at} AS {}", column.name()));
                format!("(SELECT {} FROM json_each({rows})) AS r", listed(fields))
            }
        }
    }

    #[cfg(feature = "postgres")]
    fn array<T>(&mut self, items: &[T], column: &Column<T>) -> String {
        let added = match (&mut self.arguments, column) {
            (Arguments::Postgres(arguments), Column::Int(_, get)) => {
                arguments.add(Vec::from_iter(items.iter().map(get)))
            }
            (Arguments::Postgres(arguments), Column::Text(_, get)) => {
                arguments.add(Vec::from_iter(items.iter().map(|item| get(item).map(storable))))
            }
            #[cfg(feature = "sqlite")]
            (Arguments::Sqlite(_), _) => Err("SQLite has no arrays".into()),
        };
        self.name(added)
    }
}

impl<T> Column<T> {
    fn name(&self) -> &'static str {
        match self {
            Self::Int(name, _) | Self::Text(name, _) => name,
        }
    }
}

pub(super) fn names<T>(columns: &[&[Column<T>]]) -> String {
    listed(columns.iter().copied().flatten().map(Column::name))
}

/// Sets each column from the table `r`.
pub(super) fn assignments<T>(columns: &[&[Column<T>]]) -> String {
    listed(columns.iter().copied().flatten().map(|column| format!("{0} = r.{0}", column.name())))
}

fn listed(items: impl Iterator<Item = impl Display>) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// PostgreSQL's text can't hold a NUL. Its stand-in is a control character too, so it is in no id.
fn storable(text: &str) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{1}").into() } else { text.into() }
}
