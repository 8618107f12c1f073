//! Runs that wait in a store.

use scheduler_runtime::{Job, Scheduler, SchedulerBuilder, Store};
use tempfile::TempDir;

use crate::site::Site;

#[test]
fn with_no_jobs_the_overview_shows_a_stored_run_and_that_it_needs_a_node() {
    let directory = TempDir::new().unwrap();
    let url = format!("sqlite:{}/jobs.db", directory.path().display());
    let site =
        Site::of(async { Scheduler::attach(Store::open(&url).await.unwrap()).await.unwrap() });
    let start = |builder: SchedulerBuilder| {
        let node = async { builder.store(Store::open(&url).await.unwrap()).start().await };
        site.runtime.block_on(node).unwrap()
    };
    site.runtime.block_on(start(Scheduler::builder().handler("email", || async {})).shutdown());
    site.enqueue(Job::for_handler("mail/1", "email"));
    let page = site.open("/");
    page.sees_in(".pending-runs", "A live node");
    assert!(!page.text().contains("Nothing is scheduled"));

    let _node = start(Scheduler::builder());
    page.click("mail/1");
    page.sees_in(".facts", "A live node that has its handler");
}
