//! A job's errors show while it retries, and outlast a cancel and the history.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use scheduler_runtime::{Job, JobContext, Scheduler, Step};

use crate::geometry::first;
use crate::page::Page;
use crate::site::{ERROR, Site, fail};

const ATTENTION: &str = "[aria-label='Needs attention']";
const HISTORY: &str = "[aria-label=History]";
const HOUR: Duration = Duration::from_secs(3600);

/// Visits each address, and checks the texts that it paints within the selector.
#[track_caller]
fn check(page: &Page, site: &Site, views: &[(&str, &str, &[&str])]) {
    for (fragment, selector, texts) in views {
        page.visit(&site.address(fragment));
        for text in *texts {
            page.paints(selector, text);
        }
    }
}

#[test]
fn a_run_that_waits_to_retry_shows_its_error_and_next_try_and_a_cancel_keeps_the_error() {
    let site = Site::new();
    site.add(Job::new("sync", fail).data(ERROR).retries(9).backoff(HOUR));
    let run = site.start_run("sync");
    let page = site.open("/");
    page.paints("h1", "1 job is retrying");
    check(
        &page,
        &site,
        &[
            ("/", ATTENTION, &["Retrying", "attempt 1 failed", "next try in", ERROR]),
            ("/jobs", ".jobs", &["Retrying", "after attempt 1", "next try", ERROR]),
            ("/job?id=sync", ".strip", &["attempt 1 of 10 failed", "next try in", ERROR]),
        ],
    );
    assert_eq!(page.count(".badge.busy"), 0);

    page.click(&format!("Cancel run {run}"));
    page.click("Cancel run");
    page.paints(HISTORY, "Cancelled");
    check(
        &page,
        &site,
        &[
            ("/job?id=sync", ".faults", &[ERROR]),
            ("/runs", ".history", &["Cancelled", ERROR]),
            ("/jobs", ".jobs", &[ERROR]),
            ("/", ATTENTION, &["Failing", ERROR]),
        ],
    );
}

#[test]
fn the_sixth_attempt_shows_the_error_of_the_fifth() {
    let site = Site::new();
    let refuse = |ctx: JobContext| async move {
        if ctx.attempt() == 6 {
            ctx.cancelled().await;
        }
        Err::<(), _>(format!("refusal {}", ctx.attempt()))
    };
    let brief = Duration::from_millis(1);
    site.add(Job::new("sync", refuse).retries(9).backoff(brief));
    site.add(Job::workflow("flow", [Step::new("push", refuse).retries(9).backoff(brief)]));
    site.start_run("sync");
    let flow = format!("/workflow?id={}", site.start_run("flow"));
    check(
        &site.open("/"),
        &site,
        &[
            ("/", ATTENTION, &["attempt 6", "refusal 5"]),
            ("/job?id=sync", ".strip", &["Running", "attempt 6 of 10", "refusal 5"]),
            (&flow, ".step-details", &["refusal 5"]),
        ],
    );
}

#[test]
fn a_failing_job_still_needs_attention_once_a_run_of_it_is_cancelled() {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    let site = Site::new();
    site.add(Job::new("sync", |ctx: JobContext| async move {
        if HAS_RUN.swap(true, SeqCst) {
            return Err(ctx.cancelled().await.into());
        }
        Err::<(), Box<dyn std::error::Error + Send + Sync>>(ERROR.into())
    }));
    site.run("sync");
    let run = site.start_run("sync");
    let page = site.open("/job?id=sync");
    page.click(&format!("Cancel run {run}"));
    page.click("Cancel run");
    page.paints(HISTORY, "Cancelled");
    page.paints(".faults", ERROR);
    check(&page, &site, &[("/", ATTENTION, &["sync", "Failing", ERROR])]);
    page.has(1, ".lane .label .mark.bad");
}

#[test]
fn a_failure_is_dated_by_its_end() {
    let site = Site::new();
    site.add(Job::new("slow", || async {
        tokio::time::sleep(Duration::from_millis(20)).await;
        Err::<(), _>(ERROR)
    }));
    site.run("slow");
    let job = site.job("slow").unwrap();
    let ended = job.stats().last_started_at().unwrap() + job.stats().last_duration().unwrap();
    let page = site.open("/");
    let views = [("/", ATTENTION), ("/jobs?search=slow", ".jobs"), ("/job?id=slow", ".answers")];
    for (fragment, selector) in views {
        page.visit(&site.address(fragment));
        let time = first(&format!("{selector} time"));
        page.until(&time);
        let shown = page.eval(&format!("Date.parse({time}.dateTime)"));
        assert_eq!(shown, ended.timestamp_millis(), "{fragment}");
    }
}

#[test]
fn the_last_error_shows_once_its_run_has_been_dropped_from_the_history() {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    let site = Site::new();
    site.add(Job::new("poll", || async { HAS_RUN.swap(true, SeqCst).then_some(()).ok_or(ERROR) }));
    (0..=100).for_each(|_| _ = site.run("poll"));
    let page = site.open("/job?id=poll");
    page.click("Errors only");
    page.paints(HISTORY, "1 failed run is not kept");
    page.paints(HISTORY, ERROR);
    assert!(!page.text().contains("No errors"));
}

#[test]
fn an_empty_history_does_not_hide_a_failing_job() {
    let site = Site::of(async {
        // With no console yet, this run isn't recorded.
        let builder = Scheduler::builder().job(Job::new("backup", fail).data(ERROR));
        let scheduler = builder.start().await.unwrap();
        scheduler.run_now("backup").await.unwrap().await;
        scheduler
    });
    check(
        &site.open("/"),
        &site,
        &[
            ("/runs?errors=true", "main", &["backup", ERROR]),
            ("/job?id=backup", HISTORY, &["1 run is not kept", ERROR]),
        ],
    );
}

#[test]
fn an_output_that_was_too_large_to_keep_is_noted() {
    let site = Site::new();
    site.add(Job::new("dump", |ctx: JobContext| async move { ctx.set_output("x".repeat(5000)) }));
    site.run("dump");
    let page = site.open("/runs");
    page.click("Details");
    page.paints(".history", "too large to keep");
}
