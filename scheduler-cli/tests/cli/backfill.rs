//! `backfill`, and pausing one trigger.

use scheduler_runtime::{Job, Trigger, Zone};

use crate::support::*;

fn yearly() -> Job {
    let trigger = Trigger::cron("0 2 7 5 *".parse().unwrap()).zone(Zone::UTC);
    Job::for_handler("invoice", "idle").trigger(trigger.id("may"))
}

#[tokio::test]
async fn a_backfill_is_previewed_confirmed_and_cancelled() {
    let site = Site::new();
    let node = site.node([yearly()]).await;
    node.pause("invoice").await.unwrap();
    let range = ["backfill", "invoice", "--from", "2023-01-01", "--to", "2025-01-01"];
    let with = async |more: &[&str]| site.ask(&[&range[..], more].concat()).await;

    let dry = with(&["--dry-run", "--zone", "+02:00"]).await.exits(0).remarks("for 2 slots");
    assert_eq!(dry.out, "2023-05-07 04:00:00 +02:00\n2024-05-07 04:00:00 +02:00\n");
    with(&[]).await.exits(2).remarks("for 2 slots, from 2023-05-07 02:00:00 +00:00 to 2024");
    with(&["--yes"]).await.exits(0).prints("Queued 2 runs").remarks("the job is paused");
    site.ask(&["show", "invoice"]).await.prints("2 runs to go");

    site.ask(&["backfill", "invoice", "--cancel"]).await.exits(2).remarks("would cancel 2 runs");
    site.ask(&["backfill", "invoice", "--cancel", "-y"]).await.exits(0).prints("Cancelled 2 runs");
    assert_eq!(node.job("invoice").await.unwrap().unwrap().backfill_runs(), 0);

    site.ask(&["backfill", "invoice"]).await.exits(2).remarks("--from");
    site.ask(&["backfill", "invoice", "--from", "1d", "--to", "2d"]).await.exits(2);
    site.ask(&["backfill", "missing", "--from", "1d"]).await.exits(3);
}

#[tokio::test]
async fn one_trigger_is_paused_and_resumed() {
    let site = Site::new();
    let node = site.node([yearly()]).await;
    let pauses = async || {
        let job = node.job("invoice").await.unwrap().unwrap();
        (job.is_paused(), job.triggers()[0].is_paused())
    };
    site.ask(&["pause", "invoice", "--trigger", "may"]).await.exits(0).prints("trigger may");
    assert_eq!(pauses().await, (false, true));
    site.ask(&["show", "invoice"]).await.prints("  paused\n");
    site.ask(&["resume", "invoice", "--trigger", "may"]).await.exits(0);
    assert_eq!(pauses().await, (false, false));
    site.ask(&["pause", "invoice", "--trigger", "june"]).await.exits(3);
}

#[tokio::test]
async fn a_long_backfill_that_waits_is_summed_up_and_is_not_late() {
    let site = Site::new();
    let node = site.node([yearly()]).await;
    node.shutdown().await;
    let backfill = ["backfill", "invoice", "--from", "2000-01-01", "--to", "2025-01-01", "--yes"];
    site.ask(&backfill).await.exits(0).remarks("no node is live");
    site.ask(&["show", "invoice"]).await.prints("25 runs to go").prints("and 5 more");
    assert!(site.ask(&["show", "invoice", "--json"]).await.json()["late_since"].is_null());
}
