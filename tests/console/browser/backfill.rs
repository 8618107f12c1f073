//! A job's schedule: backfills, the pause of one trigger, and a success that is overdue.

use std::time::Duration;

use scheduler_runtime::{Job, Overlap, Trigger};
use serde_json::json;

use crate::site::{Site, wait_for_cancel};

fn leap_day() -> Trigger {
    Trigger::cron("0 12 29 2 *".parse().unwrap())
}

#[test]
fn a_backfill_shows_its_slots_before_it_runs_and_is_cancelled() {
    let site = Site::new();
    site.add(Job::new("invoice", wait_for_cancel).trigger(leap_day()));
    let left = || site.job("invoice").unwrap().backfill_runs();
    let page = site.open("/job?id=invoice");
    page.click("Backfill invoice");
    page.fill("From", "soon");
    page.click("Show the slots");
    page.sees_in("#dialog", "give a date");

    page.fill("From", "2020-01-01");
    page.fill("Up to", "2025-01-01");
    page.click("Show the slots");
    page.has(2, ".slots li");
    page.fill("From", "2016-01-01");
    page.has(0, ".slots");
    page.click("Show the slots");
    page.sees_in(".slots", "2016");
    assert_eq!(left(), 0);

    page.click("Run 3 slots");
    page.sees("A backfill has 3 runs to go.");
    page.click("Cancel the backfill of invoice");
    page.click("Cancel backfill");
    page.sees_in("#toasts", "Cancelled 3 runs.");
    page.has(0, ".backfill");
    assert_eq!(left(), 0);
}

#[test]
fn one_trigger_is_paused_and_resumed() {
    let site = Site::new();
    site.add(Job::for_handler("a", "email").trigger(leap_day()).trigger(leap_day().id("second")));
    let pauses =
        || Vec::from_iter(site.job("a").unwrap().triggers().iter().map(|own| own.is_paused()));
    let page = site.open("/job?id=a");
    page.click("Pause trigger second of a");
    page.sees_in(".trigger + .trigger", "Paused");
    assert_eq!(pauses(), [false, true]);
    page.click("Resume trigger second of a");
    page.has(0, ".trigger .badge");
    assert_eq!(pauses(), [false, false]);
}

#[test]
fn an_overdue_job_is_marked_everywhere_and_its_form_keeps_the_policies() {
    let site = Site::new();
    let job = Job::for_handler("a", "email").overlap(Overlap::QueueAll).max_queued(7);
    site.add(job.on_failure("email").expect_success_within(Duration::from_millis(1)));
    let page = site.open("/");
    page.sees_in(".verdict", "1 job is overdue");
    page.visit(&site.address("/jobs"));
    page.sees_in("[data-key=a]", "Overdue");
    page.click("a");
    page.sees_in(".faults", "a success was expected by");

    page.click("Edit");
    page.fill("Expect success within", "2h");
    page.click("Save changes");
    page.sees_in("[aria-label=Settings]", "Queue every run");
    let policies = json!({
        "overlap": "queue_all", "max_queued": 7, "on_failure": "email", "expect_success_within": "2h"
    });
    assert_eq!(site.definition("a")["policies"], policies);
    assert!(!page.text().contains("Overdue"));
}
