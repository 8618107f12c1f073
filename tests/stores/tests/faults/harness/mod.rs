mod cluster;
mod database;
mod log;
mod node;
#[cfg(feature = "servers")]
mod script;

use std::fmt::Debug;
use std::thread;
use std::time::{Duration, Instant};

use scheduler_runtime::chrono::Utc;
use scheduler_store_tests::protocol::{Order, Plan, Time};

pub use self::cluster::{Cluster, Record};
pub use self::database::Database;
pub use self::log::{Attempt, attempts};
pub use self::node::Node;
#[cfg(feature = "servers")]
pub use self::script::{Point, Script};

/// Only turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// For a node that is meant to lose its runs. The others keep the default, so that a busy machine
/// doesn't cost them theirs.
pub const SHORT_LEASE: Duration = Duration::from_secs(2);

/// The two ways to ask for work.
#[derive(Clone, Copy, Debug)]
pub enum Submission {
    Add,
    Enqueue,
}

impl Submission {
    pub const ALL: [Self; 2] = [Self::Add, Self::Enqueue];

    pub fn order(self, plans: Vec<Plan>) -> Order {
        match self {
            Self::Add => Order::Add(plans),
            Self::Enqueue => Order::Enqueue(plans),
        }
    }
}

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep((began.elapsed() / 10).clamp(ms(5), ms(100)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

pub fn sleep_until(time: Time) {
    thread::sleep((time - Utc::now()).to_std().unwrap_or_default());
}

/// Runs the variants at once, each on a thread that is named for it.
pub fn each<T: Debug + Send>(variants: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    let (test, parent) = (&test, thread::current());
    thread::scope(|scope| {
        for variant in variants {
            let name = format!("{} / {variant:?}", parent.name().unwrap_or_default());
            thread::Builder::new().name(name).spawn_scoped(scope, move || test(variant)).unwrap();
        }
    });
}

/// Runs a test on SQLite and, if there are servers, on PostgreSQL.
pub fn on_each_store(test: impl Fn(&Cluster) + Sync) {
    let mut databases = vec![Database::sqlite()];
    if cfg!(feature = "servers") {
        databases.push(Database::at(scheduler_store_tests::shared_postgres()));
    }
    each(&databases, |database| test(&Cluster::new(database)));
}
