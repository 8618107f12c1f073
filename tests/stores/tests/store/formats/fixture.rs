use std::path::PathBuf;

use crate::support::*;

/// A version of the store's format, which has a fixture for each database.
#[derive(Clone, Copy)]
pub struct Format(pub u32);

/// Makes a test for each format and store of each function, which gets the fixture at `at(21)`.
macro_rules! on_each_fixture {
    (since 1: $($tests:tt)+) => {
        on_each_fixture!(format_1, 1: $($tests)+);
        on_each_fixture!(since 2: $($tests)+);
    };
    (since 2: $($tests:tt)+) => {
        on_each_fixture!(format_2, 2: $($tests)+);
    };
    ($module:ident, $version:literal: $($tests:tt)+) => {
        mod $module {
            use super::*;

            fn open(backend: Backend, test: impl AsyncFnOnce(&World)) {
                crate::formats::Format($version).open_after(backend, async |_| {}, test);
            }

            on_both_stores!(open: $($tests)+);
        }
    };
}
pub(super) use on_each_fixture;

impl Format {
    pub fn path(self, backend: Backend) -> PathBuf {
        let database = if backend == Backend::Sqlite { "sqlite" } else { "postgres" };
        format!("{}/fixtures/{}.{database}.sql", env!("CARGO_MANIFEST_DIR"), self.0).into()
    }

    /// Fills an empty database, and doesn't open it.
    pub async fn load(self, database: &Database) {
        database.sql(&std::fs::read_to_string(self.path(database.backend)).unwrap()).await;
    }

    /// Loads the fixture, lets `alter` change it, and then opens it for the test.
    pub fn open_after(
        self,
        backend: Backend,
        alter: impl AsyncFnOnce(&Database),
        test: impl AsyncFnOnce(&World),
    ) {
        let database = Database::new(backend);
        runtime(true).block_on(patiently(async {
            self.load(&database).await;
            alter(&database).await;
            let world = World::on(&database).await;
            world.reach(21).await;
            test(&world).await;
        }));
    }
}
