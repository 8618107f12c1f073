//! SQL that both databases can run. Users' text reaches it only as a parameter.

use std::fmt::Display;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Postgres,
    Sqlite,
}

pub(super) enum Param {
    Int(i64),
    Text(String),
    Ints(Vec<Option<i64>>),
    Texts(Vec<Option<String>>),
}

/// A statement's parameters. Each method adds some, and returns the SQL that stands for them.
pub(super) struct Params {
    dialect: Dialect,
    pub values: Vec<Param>,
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

impl Params {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, values: Vec::new() }
    }

    fn push(&mut self, value: Param) -> String {
        self.values.push(value);
        format!("${}", self.values.len())
    }

    pub fn int(&mut self, value: i64) -> String {
        self.push(Param::Int(value))
    }

    pub fn text(&mut self, value: &str) -> String {
        self.push(Param::Text(storable(value)))
    }

    /// What follows a column to test that it is one of `values`.
    pub fn among(&mut self, values: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        let values = values.into_iter().map(|value| storable(value.as_ref()));
        match self.dialect {
            Dialect::Postgres => {
                format!("= ANY ({})", self.push(Param::Texts(values.map(Some).collect())))
            }
            Dialect::Sqlite => {
                let array = serde_json::Value::from_iter(values).to_string();
                format!("IN (SELECT value FROM json_each({}))", self.push(Param::Text(array)))
            }
        }
    }

    /// A table named `r`, with a row for each item.
    pub fn table<T>(&mut self, items: &[T], columns: &[&[Column<T>]]) -> String {
        let each = || columns.iter().copied().flatten();
        match self.dialect {
            Dialect::Postgres => {
                let arrays = listed(each().map(|column| match column {
                    Column::Int(_, get) => self.push(Param::Ints(items.iter().map(get).collect())),
                    Column::Text(_, get) => {
                        let texts = items.iter().map(|item| get(item).map(storable));
                        self.push(Param::Texts(texts.collect()))
                    }
                }));
                format!("unnest({arrays}) AS r ({})", names(columns))
            }
            Dialect::Sqlite => {
                let row = |item| {
                    serde_json::Value::from_iter(each().map(|column| match column {
                        Column::Int(_, get) => serde_json::Value::from(get(item)),
                        Column::Text(_, get) => get(item).map(storable).into(),
                    }))
                };
                let rows = serde_json::Value::from_iter(items.iter().map(row)).to_string();
                let fields = each()
                    .enumerate()
                    .map(|(at, column)| format!("value ->> {at} AS {}", column.name()));
                format!(
                    "(SELECT {} FROM json_each({})) AS r",
                    listed(fields),
                    self.push(Param::Text(rows))
                )
            }
        }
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
fn storable(text: &str) -> String {
    if text.contains('\0') { text.replace('\0', "\u{1}") } else { text.to_owned() }
}
