//! The filters of the lists of runs, and retrying and cancelling all that they match.

use std::time::Duration;

use scheduler_console::Console;
use scheduler_runtime::{Job, RunFilter, Trigger};

use crate::site::{ERROR, Site};

fn pending(site: &Site) -> usize {
    site.runtime.block_on(site.scheduler.count_cancellable_runs(RunFilter::new())).unwrap()
}

#[test]
fn the_failures_on_all_pages_are_retried_once_their_count_is_confirmed() {
    let site = Site::new();
    site.run("backup");
    for number in 0..60 {
        let run = site
            .enqueue(Job::for_handler(format!("hook/{number}"), "fail").group("eu").data(ERROR));
        site.runtime.block_on(site.scheduler.wait_for(run)).unwrap();
    }
    site.runtime.block_on(site.scheduler.pause_all()).unwrap();
    let page = site.open("/runs");
    page.fill("since", "tuesday");
    page.sees("since: give a date");
    assert_eq!(page.focused(), "since");
    page.fill("since", "1h");
    page.fill("group", "eu");
    page.has(50, ".history tbody tr");

    page.click("Retry all matching runs");
    page.sees_in("#dialog", "Retry 60 runs?");
    page.click("Leave them");
    assert_eq!(pending(&site), 0);
    page.click("Retry all matching runs");
    page.click("Retry 60 runs");
    page.sees_in("#toasts", "Retried 60 runs.");
    page.click("Retry all matching runs");
    page.sees_in("#toasts", "No run that matches is left to retry.");
    assert_eq!(pending(&site), 60);
}

#[test]
fn the_waiting_runs_that_match_are_cancelled() {
    let site = Site::new();
    for (id, group) in [("a", "eu"), ("b", "eu"), ("c", "us")] {
        let later = Trigger::after(Duration::from_secs(3600));
        site.enqueue(Job::for_handler(id, "email").group(group).trigger(later));
    }
    let page = site.open("/pending");
    page.fill("group", "eu");
    page.has(2, ".pending-runs tbody tr");
    page.click("Cancel all matching runs");
    page.click("Cancel 2 runs");
    page.sees_in("#toasts", "Cancelled 2 runs.");
    assert_eq!(pending(&site), 1);
}

#[test]
fn a_read_only_console_offers_no_retry_backfill_or_pause() {
    let site = Site::with(|scheduler| Console::guarded_by_app(scheduler).read_only(true));
    let run = site.run("backup");
    let page = site.open("/nodes");
    for (fragment, selector) in [
        ("/runs", ".history"),
        (&format!("/run?id={run}"), ".attempts"),
        ("/job?id=backup", ".trigger"),
    ] {
        page.visit(&site.address(fragment));
        page.has(1, selector);
        assert_eq!(page.count("main button"), 0, "{fragment}");
    }
}
