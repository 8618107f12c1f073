//! A run's own page: its attempts, progress and log.

use std::sync::Arc;
use std::time::Duration;

use scheduler_runtime::{Job, JobContext, RunId, RunLogs, Scheduler, Store};
use serde_json::json;
use tempfile::TempDir;
use tokio::sync::Semaphore;
use tracing_subscriber::prelude::*;

use crate::geometry::{first, holding};
use crate::site::{ERROR, Site};

/// A console that is attached to the store of another node.
struct Cluster {
    site: Site,
    run: RunId,
    /// Each attempt waits for a permit, then logs 2,000 lines and fails.
    gate: Arc<Semaphore>,
    _node: Scheduler,
    _directory: TempDir,
}

fn start_export(retries: u32) -> Cluster {
    _ = tracing_subscriber::registry().with(RunLogs::layer()).try_init();
    let (directory, gate) = (TempDir::new().unwrap(), Arc::new(Semaphore::new(0)));
    let url = format!("sqlite:{}/jobs.db", directory.path().display());
    let permits = gate.clone();
    let export = move |ctx: JobContext| {
        let permits = permits.clone();
        async move {
            tracing::warn!("<b>began\x1b\u{202e}");
            ctx.progress(30, 120);
            permits.acquire().await.unwrap().forget();
            (0..2000).for_each(|row| tracing::info!(row, "wrote"));
            tracing::error!("giving up");
            Err(ERROR)
        }
    };
    let site =
        Site::of(async { Scheduler::attach(Store::open(&url).await.unwrap()).await.unwrap() });
    let node = site.runtime.block_on(async {
        let store = Store::open(&url).await.unwrap().poll_interval(Duration::from_millis(50));
        Scheduler::builder().store(store.node_name("blue")).handler("export", export).start().await
    });
    let job = Job::for_handler("export/7", "export").data(json!({"customer": 7}));
    let run = site.enqueue(job.retries(retries).backoff(Duration::from_millis(1)));
    Cluster { site, run, gate, _node: node.unwrap(), _directory: directory }
}

#[test]
fn a_run_on_another_node_is_followed_to_its_last_line_and_retried() {
    let cluster = start_export(0);
    let page = cluster.site.open(&format!("/run?id={}", cluster.run));
    page.sees_in(".progress", "30 of 120 (25%)");
    page.sees_in("[aria-label=Details]", r#""customer": 7"#);
    page.sees_in(".log", r"<b>began\u{1b}\u{202e}");
    page.has(0, "main b");

    cluster.gate.add_permits(1);
    page.sees_in(".log", "giving up");
    page.until(&holding(".log-cut", "left out"));
    let shows_end =
        "(({ bottom }) => bottom <= document.querySelector('.log').getBoundingClientRect().bottom)
        ([...document.querySelectorAll('.log-line')].at(-1).getBoundingClientRect())";
    page.until(shows_end);
    page.sees_in(".about", "Failed");

    // New lines don't move what a viewer has scrolled up to.
    let line = holding(".log-line", "row=500");
    page.scroll_to(&line);
    let place = format!(
        "Math.round({line}.getBoundingClientRect().top - {}.getBoundingClientRect().top)",
        first(".log")
    );
    let before = page.eval(&place).as_f64().unwrap();
    page.click(&format!("Retry run {}", cluster.run));
    page.has(2, ".attempts li");
    page.until("document.querySelector('.log').textContent.split('began').length === 3");
    assert!((page.eval(&place).as_f64().unwrap() - before).abs() <= 1.0);
    page.click(&format!("Cancel run {}", cluster.run));
    page.click("Cancel run");
    page.sees_in(".about", "Cancel");
}

#[test]
fn each_attempt_has_its_node_and_error_on_a_phone_too() {
    let cluster = start_export(1);
    cluster.gate.add_permits(1);
    let page = cluster.site.open(&format!("/run?id={}", cluster.run));
    page.use_phone();
    page.sees_in(".attempts li:first-child", "Attempt 2");
    page.sees_in(".attempts li:first-child", "Running");
    page.sees_in(".attempts li:last-child", "on blue");
    page.paints(".attempts li:last-child", ERROR);
    page.sees_in(".log", "Attempt 2");
    assert_eq!(page.eval("document.documentElement.scrollWidth"), 390);
}

#[test]
fn the_history_a_jobs_runs_in_progress_and_a_step_lead_to_the_page() {
    let site = Site::new();
    let (failed, pipeline) = (site.run("backup"), site.run("pipeline"));
    let page = site.open("/job?id=backup");
    page.click("View run");
    page.sees_in(".about", &failed.to_string());

    page.visit(&site.address(&format!("/workflow?id={pipeline}")));
    page.click("Attempts and log");
    page.sees_in(".attempts", "row 7 is bad");
    page.has(0, "[aria-label^=Retry]");

    let running = site.start_run("pipeline");
    page.visit(&site.address("/job?id=pipeline"));
    page.sees_in(".strip", "View run");
    page.click("View run");
    page.sees_in(".about", &running.to_string());
}
