//! Random edits, lost notifications, and calls that are slow or fail.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use scheduler_runtime::Events;

use super::*;
use crate::place::{PLACE, Place};

const IDS: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Copy, Debug)]
enum Edit {
    Recur,
    /// For this many seconds later.
    Plan(u8),
    SoftDelete,
    Erase,
}

#[derive(Clone, Debug)]
struct Script {
    /// The tenths of a second before each edit, and whether its notification arrives.
    edits: Vec<(u8, &'static str, Edit, bool)>,
    acts: [Vec<Act>; 3],
    on_mark: OnMark,
}

fn script() -> impl Strategy<Value = Script> {
    let edit = prop_oneof![
        2 => Just(Edit::Recur),
        3 => (0..4_u8).prop_map(Edit::Plan),
        1 => Just(Edit::SoftDelete),
        2 => Just(Edit::Erase),
    ];
    let edits = (1..30_u8, select(&IDS[..]), edit, prop::bool::weighted(0.8));
    let act = prop_oneof![
        4 => Just(Act::Take(0.0)),
        4 => (1..70_u8).prop_map(|tenths| Act::Take(f64::from(tenths) / 10.0)),
        1 => select(&[Act::Fail, Act::Hang][..]),
    ];
    let acts = prop::array::uniform3(prop::collection::vec(act, 30));
    let on_mark = select(&[OnMark::Erase, OnMark::Flag, OnMark::Bump, OnMark::Nothing][..]);
    (prop::collection::vec(edits, 10..30), acts, on_mark)
        .prop_map(|(edits, acts, on_mark)| Script { edits, acts, on_mark })
}

/// Checks that no job goes back to an earlier version, or returns once it is known to be deleted.
async fn watch(scheduler: Scheduler, mut events: Events, table: Table) {
    let mut highest = HashMap::new();
    while let Some(event) = events.recv().await {
        let Event::JobChanged { job_id, change, .. } = event else { continue };
        let Some(job) = scheduler.job(&job_id).await.unwrap() else { continue };
        let (id, version) = job.origin().map(|origin| (origin.id(), origin.version())).unwrap();
        assert!(change != JobChange::Added || !table.is_known_gone(id, version), "{job:?} is back");
        assert!(highest.insert(job_id, version) <= Some(version), "{job:?} is out of date");
    }
}

/// Returns how many plans ran.
async fn play(Script { edits, acts, on_mark }: Script) -> usize {
    const CALLS: [Call; 3] = [Call::List, Call::Fetch, Call::Mark];
    let table = Table::new();
    table.on_mark(on_mark);
    CALLS.into_iter().zip(acts).for_each(|(call, acts)| table.script(call, acts));
    let rig = following(table.source().poll_interval(secs(5.0)).timeout(secs(8.0))).await;

    let watcher = tokio::spawn(watch(rig.scheduler.clone(), rig.events(), table.clone()));
    let mut latest = HashMap::new();
    for (number, (tenths, id, edit, is_heard)) in (1..).zip(edits) {
        sleep(secs(f64::from(tenths) / 10.0)).await;
        // No two plans have the same time.
        let time = wall(rig.elapsed()) + std::time::Duration::from_micros(number);
        match edit {
            Edit::Recur => table.save(id, yearly()),
            Edit::Plan(delay) => table.save(id, Mode::Plan(time + secs(delay.into()))),
            Edit::SoftDelete => table.soft_delete(id),
            Edit::Erase => table.erase(id),
        }
        latest.insert(id, (edit, time));
        if is_heard {
            table.notify(id);
        }
    }
    CALLS.into_iter().for_each(|call| table.script(call, []));
    rig.until(rig.elapsed() + 50.0).await;
    assert_eq!(versions(&rig).await, table.live_versions());
    rig.shutdown().await;
    watcher.await.unwrap();

    let runs = Vec::from_iter(rig.log.all().into_iter().map(|start| (start.job, start.slot)));
    assert_eq!(runs.iter().collect::<HashSet<_>>().len(), runs.len(), "{runs:?}");
    let marked = table.marked();
    let marked = marked.iter().map(|plan| (format!("s/{}", plan.id()), plan.scheduled_at()));
    let marked: HashSet<_> = marked.collect();
    assert!(marked.iter().all(|plan| runs.contains(plan)), "{marked:?} {runs:?}");
    for (id, (edit, time)) in latest {
        if let Edit::Plan(delay) = edit {
            assert!(marked.contains(&(format!("s/{id}"), time + secs(delay.into()))), "{id}");
        }
    }
    runs.len()
}

fn check(place: Place, cases: u32) {
    let rng_seed = RngSeed::Fixed(2027);
    let config = Config { cases, rng_seed, failure_persistence: None, ..Config::default() };
    let runs = Cell::new(0);
    let outcome = TestRunner::new(config).run(&script(), |script| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().start_paused(true).build().unwrap();
        runs.set(runs.get() + runtime.block_on(PLACE.scope(place, play(script))));
        Ok(())
    });
    outcome.unwrap();
    assert!(runs.get() > 2 * cases as usize, "only {runs:?} plans ran");
}

#[test]
fn jobs_converge_none_comes_back_and_no_plan_runs_twice() {
    check(Place::Memory, 100);
}

#[test]
fn the_same_holds_in_a_store() {
    check(Place::Sqlite, 3);
}
