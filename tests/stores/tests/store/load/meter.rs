//! Counts the work that a node and its database do, which doesn't depend on the machine's speed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use scheduler_runtime::Store;
use scheduler_runtime::sqlx::sqlite::SqlitePoolOptions;
#[cfg(feature = "servers")]
use scheduler_store_tests::Postgres;
use tokio::runtime::Runtime;

use crate::support::*;

/// Makes empty stores whose work can be counted, one at a time.
pub enum Meter {
    Sqlite,
    #[cfg(feature = "servers")]
    Postgres(Postgres),
}

/// A store in virtual time.
pub struct Metered<'a> {
    pub world: World<'a>,
    runtime: &'a Runtime,
    sqlite_instructions: Arc<AtomicU64>,
}

#[derive(Debug)]
pub struct Cost {
    /// Bytes that the node has allocated.
    allocated: u64,
    /// Instructions that SQLite has carried out, or visits that PostgreSQL has made to pages.
    database: u64,
}

/// The runner for `on_both_stores!`.
pub fn with_meter(backend: Backend, test: fn(&Meter)) {
    test(&match backend {
        Backend::Sqlite => Meter::Sqlite,
        #[cfg(feature = "servers")]
        Backend::Postgres => {
            let server = Postgres::with_settings("shared_preload_libraries = pg_stat_statements");
            let create = "CREATE EXTENSION pg_stat_statements";
            runtime(false).block_on(crate::deployed::sql(&server.url(), create));
            Meter::Postgres(server)
        }
    });
}

impl Meter {
    pub fn on_new_store<T>(&self, test: impl FnOnce(&Metered) -> T) -> T {
        let database = match self {
            Self::Sqlite => Database::new(Backend::Sqlite),
            #[cfg(feature = "servers")]
            Self::Postgres(server) => Database::on_server(server.url()),
        };
        let (runtime, sqlite_instructions) = (&runtime(true), Arc::default());
        let mut world = runtime.block_on(World::on(&database));
        if database.backend == Backend::Sqlite {
            let store = runtime.block_on(still(counting_store(&database, &sqlite_instructions)));
            world.store = store.__in_virtual_time(world.clock.clone());
        }
        let _entered = runtime.enter();
        test(&Metered { world, runtime, sqlite_instructions })
    }

    /// The most work that counting rows by an index takes. PostgreSQL also visits their pages, each of
    /// which has several, until the table is vacuumed.
    pub fn cost_of_counting(&self, rows: usize) -> u64 {
        match self {
            Self::Sqlite => rows as u64 * 8,
            #[cfg(feature = "servers")]
            Self::Postgres(_) => rows as u64 / 2,
        }
    }
}

async fn counting_store(database: &Database, instructions: &Arc<AtomicU64>) -> Store {
    const STEP: u16 = 16;
    let instructions = Arc::clone(instructions);
    let options = SqlitePoolOptions::new().after_connect(move |connection, _| {
        let instructions = Arc::clone(&instructions);
        Box::pin(async move {
            connection.lock_handle().await?.set_progress_handler(STEP.into(), move || {
                instructions.fetch_add(STEP.into(), Relaxed);
                true
            });
            Ok(())
        })
    });
    Store::from_pool(options.connect(&database.url).await.unwrap()).await.unwrap()
}

impl Metered<'_> {
    pub fn run<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(patiently(work))
    }

    pub fn cost(&self, work: impl Future<Output = ()>) -> Cost {
        let before = self.database_work();
        let allocated = allocation_counter::measure(|| self.run(work)).bytes_total;
        Cost { allocated, database: self.database_work() - before }
    }

    fn database_work(&self) -> u64 {
        match self.world.database.backend {
            Backend::Sqlite => self.sqlite_instructions.load(Relaxed),
            #[cfg(feature = "servers")]
            Backend::Postgres => {
                let sql = "SELECT CAST(sum(shared_blks_hit + shared_blks_read) AS text)
                           FROM public.pg_stat_statements(false)";
                self.run(self.world.database.sql(sql))[0].parse().unwrap()
            }
        }
    }
}

impl Cost {
    /// Leaves out some of the database's work.
    pub fn less(self, database: u64) -> Self {
        Self { database: self.database.saturating_sub(database), ..self }
    }

    /// A larger table has deeper indexes, so the same work can take some more pages.
    #[track_caller]
    pub fn assert_level_with(&self, unloaded: &Self, what: &str) {
        println!("{what}: {self:?} under the load, and {unloaded:?} without");
        assert!(unloaded.allocated > 0 && unloaded.database > 0, "{what}: nothing was counted");
        assert!(self.allocated < 2 * unloaded.allocated, "{what} costs the node more");
        assert!(self.database < 3 * unloaded.database, "{what} costs the database more");
    }
}
