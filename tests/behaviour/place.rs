//! Where a test's jobs are kept. `#[apply(everywhere)]` makes a test of a function for each place,
//! all in virtual time, which stands still while a real database works. `on_stores` leaves out
//! memory.

use std::sync::mpsc;
use std::time::Duration;

use scheduler_runtime::sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection, raw_sql};
use scheduler_runtime::{Clock, Store};
use tempfile::TempDir;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Memory,
    Sqlite,
    #[cfg(feature = "servers")]
    Postgres,
}

tokio::task_local! {
    pub static PLACE: Place;
}

macro_rules! everywhere {
    ($($function:tt)*) => {
        crate::place::in_places! { [memory: Memory, sqlite: Sqlite] $($function)* }
    };
}

macro_rules! on_stores {
    ($($function:tt)*) => {
        crate::place::in_places! { [sqlite: Sqlite] $($function)* }
    };
}

/// Adds PostgreSQL to these places, if there is a server.
macro_rules! in_places {
    ([$($test:ident: $place:ident),*] $(#[$attribute:meta])* async fn $name:ident() $body:block) => {
        $(#[$attribute])*
        async fn $name() $body

        mod $name {
            use crate::place::{PLACE, Place};

            $(
                #[tokio::test(start_paused = true)]
                async fn $test() {
                    PLACE.scope(Place::$place, super::$name()).await
                }
            )*

            #[cfg(feature = "servers")]
            #[tokio::test(start_paused = true)]
            async fn postgres() {
                PLACE.scope(Place::Postgres, super::$name()).await
            }
        }
    };
}

pub(crate) use {everywhere, in_places, on_stores};

fn place() -> Place {
    PLACE.try_get().unwrap_or(Place::Memory)
}

pub fn is_stored() -> bool {
    place() != Place::Memory
}

/// An empty store, if the test has one, and the directory that must outlast it.
pub async fn open_store(clock: &Clock) -> Option<(Store, TempDir)> {
    const DAY: Duration = Duration::from_secs(86_400);
    let directory = is_stored().then(|| TempDir::new().unwrap())?;
    let _still = keep_still();
    let store = Store::open(url(&directory)).await.unwrap();
    let store = store.namespace(directory.path().to_string_lossy());
    // Polling is so rare that every start on time is the work of the node's own alarm.
    let store = store.poll_interval(10 * DAY).lease(10_000 * DAY).retention(10_000 * DAY);
    Some((store.__in_virtual_time(clock.clone()), directory))
}

/// Runs a statement on the store that has this directory, and returns how many rows it changed.
pub async fn execute(directory: &TempDir, sql: String) -> u64 {
    let (_still, url, sql) = (keep_still(), url(directory), raw_sql(AssertSqlSafe(sql)));
    if place() == Place::Sqlite {
        let mut connection = SqliteConnection::connect(&url).await.unwrap();
        sql.execute(&mut connection).await.unwrap().rows_affected()
    } else {
        let mut connection = PgConnection::connect(&url).await.unwrap();
        sql.execute(&mut connection).await.unwrap().rows_affected()
    }
}

fn url(directory: &TempDir) -> String {
    match place() {
        #[cfg(feature = "servers")]
        Place::Postgres => std::env::var("SCHEDULER_TEST_POSTGRES").expect("run scripts/test"),
        _ => format!("sqlite:{}/jobs.db", directory.path().display()),
    }
}

/// A paused clock doesn't advance while a blocking task runs, as one does until this is dropped.
pub fn keep_still() -> mpsc::Sender<()> {
    let (release, released) = mpsc::channel();
    tokio::task::spawn_blocking(move || released.recv());
    release
}
