use scheduler_runtime::chrono::TimeDelta;
use scheduler_runtime::{Clock, Data, Job, Outcome, Overlap, RunHandle, Scheduler, Store};

use crate::geometry::first;
use crate::page::Page;
use crate::site::{ERROR, Site, fail, wait_for_cancel};

fn site_with_clock() -> (Site, Clock) {
    let clock = Clock::simulated("2027-03-01T00:00:00Z".parse().unwrap());
    let builder = Scheduler::builder().clock(clock.clone());
    (Site::of(async { builder.start().await.unwrap() }), clock)
}

#[track_caller]
fn assert_painted(page: &Page, count: u64, selector: &str) {
    page.has(count, selector);
    page.scroll_to(&first(".timeline"));
    let pixels = page.painted_pixels(selector);
    assert!(pixels.iter().all(|own| *own >= 6), "the pixels of each {selector}: {pixels:?}");
}

#[test]
fn brief_runs_are_painted_on_a_long_timeline() {
    let (site, clock) = site_with_clock();
    site.add(Job::new("fails", fail).data(ERROR));
    site.add(Job::new("works", || async {}));
    // The last of them ends on the line that marks now.
    for _ in 0..6 {
        clock.step(TimeDelta::hours(1));
        site.run("fails");
        site.run("works");
    }
    let page = site.open("/?span=24h");
    assert_painted(&page, 6, ".lane .run.bad");
    assert_painted(&page, 6, ".lane .run.good");
    page.use_phone();
    page.click("7d");
    page.sees_in("[aria-current=true]", "7d");
    assert_painted(&page, 6, ".lane .run.bad");
}

#[test]
fn skipped_cancelled_and_just_started_runs_are_painted() {
    let (site, clock) = site_with_clock();
    site.add(Job::new("slow", wait_for_cancel));
    let start = || site.runtime.block_on(site.scheduler.run_now("slow")).unwrap();
    let cancel = |run: RunHandle| {
        site.runtime.block_on(site.scheduler.cancel(run.run_id())).unwrap();
        site.runtime.block_on(async { run.await });
    };
    let page = site.open("/job?id=slow");
    let long = start();
    page.sees_in("[aria-label='In progress']", "Running");
    clock.step(TimeDelta::hours(2));
    site.add(
        Job::new("vetoed", || async {})
            .middleware(|_, _| async { Outcome::vetoed("it is a holiday") }),
    );
    site.run("vetoed");
    cancel(long);
    clock.step(TimeDelta::hours(2));
    start();
    page.visit(&format!("{}#/?span=24h", site.url));
    for tone in ["quiet", "warn", "busy"] {
        assert_painted(&page, 1, &format!(".lane .run.{tone}"));
    }
}

#[test]
fn a_failure_is_painted_behind_more_runs_than_a_lane_holds() {
    let directory = tempfile::TempDir::new().unwrap();
    let url = format!("sqlite:{}/jobs.db", directory.path().display());
    let site = Site::of(async {
        let store = Store::open(&url).await.unwrap();
        let poll = |Data(works): Data<bool>| async move { works.then_some(()).ok_or(ERROR) };
        let job = Job::new("poll", poll).data(false).overlap(Overlap::Allow);
        Scheduler::builder().store(store).job(job).start().await.unwrap()
    });
    site.run("poll");
    site.runtime.block_on(async {
        let mut runs = Vec::new();
        for _ in 0..100 {
            runs.push(site.scheduler.run_now_with("poll", true).await.unwrap());
        }
        for run in runs {
            run.await;
        }
    });
    assert_painted(&site.open("/?span=1h"), 1, ".lane .run.bad");
}

#[test]
fn long_job_ids_are_told_apart() {
    let site = Site::new();
    let ids = ["eu-west-1", "eu-west-2"].map(|region| {
        format!("billing/invoices/send-monthly-statement/{region}/enterprise-customers")
    });
    ids.iter().for_each(|id| site.add(Job::for_handler(id, "email")));
    let page = site.open("/");
    ids.iter().for_each(|id| page.paints(".lane", id));
    page.use_phone();
    ids.iter().for_each(|id| page.paints(".lane", id));
}
