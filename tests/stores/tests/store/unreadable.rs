//! A row that can't be decoded is set aside, and the other jobs go on.

use scheduler_runtime::{ErrorKind, Event, Job, JobFilter, JobState, Limit, Scheduler, Trigger};

use crate::listing::listed;
use crate::support::*;

on_both_stores!(in_virtual_time:
    a_bad_row_is_reported_once_and_left_intact,
    a_bad_row_can_be_replaced_removed_or_repaired,
    a_bad_row_of_a_declared_job_does_not_stop_the_start,
    no_extreme_number_stops_the_other_jobs,
    a_bad_row_does_not_hold_up_the_runs_behind_it_under_a_limit,
);

/// A job's id, and an assignment that spoils its row.
const DAMAGE: [(&str, &str); 7] = [
    ("bad cron", "definition = replace(definition, '* * * * *', '* * * 13 *')"),
    ("bad json", "definition = substr(definition, 1, 20)"),
    ("bad policy", r#"definition = replace(definition, '"retries":1', '"misfire":"later"')"#),
    ("empty", "progress = ''"),
    ("huge period", "definition = replace(definition, '2000000', '9223372036854775807')"),
    ("no cursors", r#"progress = '{"serial":0,"cursors":[]}'"#),
    ("zero period", "definition = replace(definition, '2000000', '0')"),
];

async fn alter(world: &World<'_>, id: &str, assignment: &str) {
    world.database.sql(&format!("UPDATE scheduler_jobs SET {assignment} WHERE id = '{id}'")).await;
}

async fn set_aside(node: &Scheduler) -> Vec<String> {
    listed(node, JobFilter::new().state(JobState::Unreadable)).await
}

async fn a_bad_row_is_reported_once_and_left_intact(world: &World<'_>) {
    let node = world.start().await;
    node.add(every("good", 2)).await.unwrap();
    for (id, damage) in DAMAGE {
        let cron = Trigger::cron("30 * * * * *".parse().unwrap());
        node.add(every(id, 2).retries(1).trigger(cron)).await.unwrap();
        alter(world, id, damage).await;
    }
    let rows = "SELECT definition || progress FROM scheduler_jobs WHERE id <> 'good' ORDER BY id";
    let (spoilt, events) = (world.database.sql(rows).await, node.events());
    world.pass(4).await;
    node.pause_all().await.unwrap();
    node.resume_all().await.unwrap();
    world.pass(6).await;

    let ids = DAMAGE.map(|(id, _)| id);
    assert_eq!(world.starts("good"), [2, 4, 6]);
    assert_eq!(set_aside(&node).await, ids);
    let health = node.health().await;
    assert_eq!((health.unreadable_jobs(), health.lag()), (ids.len(), secs(0)));
    for id in ids {
        assert!(info(&node, id).await.fault().is_some(), "{id}");
        assert_refused(node.run_now(id).await, ErrorKind::Store, "replace or remove it");
        assert_eq!(world.starts(id), NEVER);
    }
    assert_eq!(world.database.sql(rows).await, spoilt);
    let mut reported =
        Vec::from_iter(all_events(node, events).await.into_iter().filter_map(|event| {
            if let Event::JobUnreadable { job_id, .. } = event { Some(job_id) } else { None }
        }));
    reported.sort();
    assert_eq!(reported, ids);
}

async fn a_bad_row_can_be_replaced_removed_or_repaired(world: &World<'_>) {
    let node = world.start().await;
    for id in ["replaced", "removed", "repaired"] {
        node.add(every(id, 3)).await.unwrap();
        alter(world, id, "definition = '!' || definition").await;
    }
    world.reach(4).await;
    assert_eq!(set_aside(&node).await.len(), 3);

    assert_refused(node.add(every("replaced", 3)).await, ErrorKind::AlreadyExists, "replaced");
    node.replace(every("replaced", 3)).await.unwrap();
    node.remove("removed").await.unwrap();
    assert_refused(node.resume("repaired").await, ErrorKind::Store, "`definition`");
    alter(world, "repaired", "definition = substr(definition, 2)").await;
    node.resume("repaired").await.unwrap();
    world.pass(7).await;

    assert_eq!((world.starts("replaced"), world.starts("repaired")), (vec![7], vec![4, 6]));
    assert!(!exists(&node, "removed").await);
    assert_eq!(node.health().await.unreadable_jobs(), 0);
}

async fn a_bad_row_of_a_declared_job_does_not_stop_the_start(world: &World<'_>) {
    let start = || world.node().job(every("bad", 2)).job(every("good", 2)).start();
    start().await.unwrap().shutdown().await;
    alter(world, "bad", "progress = '[]'").await;
    let node = start().await.unwrap();
    world.pass(2).await;
    assert_eq!(set_aside(&node).await, ["bad"]);
    assert_eq!(world.starts("good"), [2]);
}

/// Whether such a row is set aside or muddles on, it must harm no other.
async fn no_extreme_number_stops_the_other_jobs(world: &World<'_>) {
    let (now, most) = (at(0).timestamp_micros(), i64::MAX);
    let pending = |slot, jitter| json!([[0, {"phase": "pending", "slot": slot, "jitter": jitter}]]);
    let run = |time| json!({"number": 1, "cause": "manual", "scheduled": time, "jitter": time});
    let mut changes = vec![
        json!({"serial": u64::MAX}),
        json!({"stats": {"succeeded": u64::MAX, "last_run": [most, most], "total_duration": most}}),
    ];
    for extreme in [most, i64::MIN] {
        changes.extend([
            json!({"cursors": pending(extreme, 0)}),
            json!({"cursors": pending(extreme, extreme)}),
            json!({"cursors": pending(extreme, extreme), "paused": true}),
            json!({"cursors": pending(now, extreme)}),
            json!({"waiting": [run(extreme)]}),
            json!({"going": [[run(now), {"started": extreme, "attempt": u32::MAX, "until": now}]]}),
            json!({"going": [[run(now), {"started": now, "attempt": 0, "until": extreme}]]}),
        ]);
    }
    let node = world.start().await;
    node.add(every("good", 2)).await.unwrap();
    for (number, change) in changes.into_iter().enumerate() {
        let mut progress = json!({"serial": 1, "cursors": pending(now, 0)});
        progress.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        node.add(every(&number.to_string(), 2)).await.unwrap();
        alter(world, &number.to_string(), &format!("progress = '{progress}'")).await;
    }
    world.pass(4).await;
    assert_eq!(world.starts("good"), [2, 4]);

    node.pause_all().await.unwrap();
    node.resume_all().await.unwrap();
    world.pass(6).await;
    assert_eq!(world.starts("good"), [2, 4, 6]);
    assert_eq!(info(&node, "good").await.stats().succeeded(), 3);
    assert!(node.health().await.is_reachable());
    assert_eq!(node.jobs(JobFilter::new()).await.unwrap().jobs().len(), 17);
}

/// PostgreSQL doesn't let such text in.
#[test]
fn invalid_utf8_in_sqlite_stops_no_other_job() {
    in_virtual_time(Backend::Sqlite, async |world| {
        let node = world.start().await;
        node.add_all([every("good", 2), every("text", 2), Job::for_handler("id", "note")])
            .await
            .unwrap();
        alter(world, "text", "definition = replace(definition, 'note', CAST(x'ff' AS text))").await;
        alter(world, "id", "id = CAST(x'ff' AS text)").await;
        world.pass(2).await;
        assert_eq!(set_aside(&node).await, ["text"]);

        node.pause_all().await.unwrap();
        node.resume_all().await.unwrap();
        world.pass(4).await;
        assert_eq!(world.starts("good"), [2, 4]);
    });
}

async fn a_bad_row_does_not_hold_up_the_runs_behind_it_under_a_limit(world: &World<'_>) {
    let one = Limit::new("one").concurrency(1);
    let node = world.node().limit(one.clone().concurrency(0)).start().await.unwrap();
    for (id, second) in [("bad", 1), ("gone", 2), ("good", 3)] {
        node.add(once(id, second).limit("one")).await.unwrap();
    }
    world.reach(4).await;
    alter(world, "bad", "definition = '!' || definition").await;
    world.database.sql("DELETE FROM scheduler_jobs WHERE id = 'gone'").await;
    node.set_limit(one).await.unwrap();
    world.pass(6).await;
    assert_eq!((world.starts("good"), set_aside(&node).await), (vec![4], vec!["bad".into()]));

    alter(world, "bad", "definition = substr(definition, 2)").await;
    node.resume("bad").await.unwrap();
    world.pass(8).await;
    assert_eq!(world.starts("bad"), [6]);
}
