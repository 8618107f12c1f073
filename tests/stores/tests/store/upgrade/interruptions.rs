//! An upgrade of several batches, which is killed again and again, or made by several at once.

use std::collections::BTreeMap;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use futures::future::join_all;
use scheduler_runtime::{JobFilter, PendingRunFilter, Scheduler, Store};

use super::copy_job;
use crate::formats::Format;
use crate::support::*;

on_both_stores!(in_real_time: each_of_several_that_open_at_once_finds_the_store_whole);

/// Of each job in `RUNS`. Together they take two batches.
const COPIES: usize = 400;

/// The fixture's jobs that have runs, and the numbers of those.
const RUNS: [(&str, &[u64]); 3] = [("abandon", &[2]), ("leased", &[2, 5]), ("retrying", &[2])];

async fn fill(database: &Database) {
    Format(1).load(database).await;
    for (position, (job, _)) in RUNS.into_iter().enumerate() {
        copy_job(database, job, &format!("'{job}/' || n"), position * COPIES, COPIES).await;
    }
}

/// Every job is there, and has each of its runs once.
async fn assert_whole(store: Store) {
    let client = Scheduler::attach(store.clone()).await.unwrap();
    let mut found = BTreeMap::<_, Vec<_>>::new();
    let mut filter = Some(PendingRunFilter::new().limit(10_000));
    while let Some(next) = filter {
        let page = client.pending_runs(next).await.unwrap();
        filter = page.next_page();
        for run in page {
            let number = u64::from_str_radix(&run.info().run_id().to_string()[16..], 16).unwrap();
            found.entry(run.info().job_id().to_owned()).or_default().push(number);
        }
    }
    for (job, runs) in RUNS {
        for id in (1..=COPIES).map(|n| format!("{job}/{n}")).chain([job.into()]) {
            assert_eq!(found.remove(&id).as_deref(), Some(runs), "{id}");
        }
    }
    assert_eq!(found, BTreeMap::new());
    assert_eq!(client.count_jobs(JobFilter::new()).await.unwrap(), 24 + RUNS.len() * COPIES);
    let leased = info(&client, &format!("leased/{COPIES}")).await;
    assert_eq!((leased.running().len(), leased.waiting().len()), (1, 1));

    // The last namespace has a workflow's run and two of its steps.
    let client = Scheduler::attach(store.namespace("workflows")).await.unwrap();
    assert_eq!(client.pending_runs(PendingRunFilter::new()).await.unwrap().runs().len(), 3);
}

/// How far the upgrade has got, if it has begun. Each of its transactions changes this.
async fn stage(database: &Database) -> Option<String> {
    let version = database.sql("SELECT CAST(version AS text) FROM scheduler_format").await;
    if version == ["1"] {
        return None;
    }
    database.sql("SELECT COALESCE(upgraded_to, 'the end') FROM scheduler_format").await.pop()
}

/// A process that opens the store and exits. It is killed when dropped.
struct Opener(Child);

impl Opener {
    fn spawn(url: &str) -> Self {
        Self(Command::new(env!("CARGO_BIN_EXE_open-store")).arg(url).spawn().unwrap())
    }

    /// Lets it work until `is_time` holds, and returns whether it has finished before that.
    async fn finishes_before(mut self, is_time: impl Fn() -> bool) -> bool {
        while !is_time() {
            if let Some(status) = self.0.try_wait().unwrap() {
                assert!(status.success(), "{status}");
                return true;
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        false
    }
}

impl Drop for Opener {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

async fn each_of_several_that_open_at_once_finds_the_store_whole(database: &Database) {
    fill(database).await;
    let processes = (0..2).map(|_| Opener::spawn(&database.url).finishes_before(|| false));
    let here = (0..3).map(async |_| assert_whole(database.open().await).await);
    tokio::join!(join_all(processes), join_all(here));
}

/// Each process lives a little longer than the last, until one gets something committed. So the kills
/// fall all over each transaction, however fast the machine is.
#[test]
fn an_upgrade_of_sqlite_survives_being_killed_at_any_time() {
    in_real_time(Backend::Sqlite, async |database| {
        fill(database).await;
        let (mut life, mut stages) = (Duration::ZERO, vec![None]);
        loop {
            let began = Instant::now();
            if Opener::spawn(&database.url).finishes_before(|| began.elapsed() > life).await {
                break;
            }
            life = life * 5 / 4 + Duration::from_millis(1);
            let stage = stage(database).await;
            if stages.last() != Some(&stage) {
                stages.push(stage);
                life = Duration::ZERO;
            }
        }
        assert!(stages.len() >= 3, "it was never killed between batches: {stages:?}");
        assert_whole(database.open().await).await;
    });
}

/// Each process gets half a round trip further than the last, until one gets something committed.
#[cfg(feature = "servers")]
#[test]
fn an_upgrade_of_postgres_survives_being_killed_before_and_after_each_round_trip() {
    use scheduler_store_tests::{Postgres, Proxy, RoundTrip, Trap};

    let server = Postgres::new();
    let database = Database::on_server(server.url());
    runtime(false).block_on(patiently(async {
        fill(&database).await;
        let (mut point, mut stages) = (0, vec![None]);
        loop {
            let proxy = Proxy::new(&server);
            proxy.set(Trap { at: RoundTrip::After(point / 2), is_delivered: point % 2 == 1 });
            let url = format!("{}&options=-csearch_path%3D{}", proxy.url(), database.schema());
            if Opener::spawn(&url).finishes_before(|| proxy.has_sprung()).await {
                break;
            }
            // The server keeps the dead process's locks for as long as the proxy keeps its connection.
            drop(proxy);
            point += 1;
            let stage = stage(&database).await;
            if stages.last() != Some(&stage) {
                stages.push(stage);
                point = 0;
            }
        }
        assert!(stages.len() >= 5, "it took too few transactions: {stages:?}");
        assert_whole(database.open().await).await;
    }));
}
