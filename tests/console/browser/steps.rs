//! Steps that fan out, nest a job or broadcast.

use std::time::Duration;

use axum::http::StatusCode;
use scheduler_runtime::{Data, Job, JobContext, Scheduler, Scope, Step, Store};
use serde_json::json;
use tempfile::TempDir;

use crate::site::{Site, wait_for_cancel};

fn plan(count: usize) -> Step {
    let rows = Vec::from_iter((0..count).map(|n| (n, format!("<b>row {n}"))));
    let echo = |ctx: JobContext| async move { ctx.set_output(ctx.data()) };
    Step::new("plan", echo).data(rows)
}

/// The even ones of its 24 items fail.
fn import() -> Job {
    let load = |Data((n, _)): Data<(u32, String)>| async move {
        if n % 2 == 0 { Err(format!("<i>{n} is bad")) } else { Ok(()) }
    };
    Job::workflow("import", [plan(24), Step::new("load", load).for_each("plan")])
}

#[test]
fn a_fan_out_is_one_box_that_opens_on_its_failed_items() {
    let site = Site::new();
    site.add(import());
    let page = site.open(&format!("/workflow?id={}", site.run("import")));
    page.has(2, ".step");
    page.paints(".step", "12/24 items · 12 failed");
    page.has(10, ".items tbody tr");
    page.sees_in(".items", "<i>18 is bad");
    page.sees_in(".items", "<b>row 18");
    assert_eq!(page.count("main :is(b, i)"), 0);

    page.click("Next items");
    page.has(2, ".items tbody tr");
    page.click("Item 22");
    page.sees_in("h1", "Item 22 of step load of import");
    page.back();
    page.sees_in(".items", "<i>22 is bad");
    page.click("Previous items");
    page.sees_in(".items", "<i>0 is bad");
    page.click("Failed items only");
    page.has(5, ".items .badge.good");
}

#[test]
fn items_that_cannot_be_listed_say_so_and_come_once_they_can() {
    let site = Site::new();
    site.add(import());
    site.run("import");
    let refusal = json!({"error": {"kind": "unavailable", "message": "the store is away"}});
    let answer = (StatusCode::SERVICE_UNAVAILABLE, refusal);
    site.front.answers.lock().insert("workflow-run/items", answer);
    let page = site.open("/job?id=import");
    page.sees_in(".items", "The items can't be listed: the store is away");
    site.front.answers.lock().clear();
    site.run("tidy");
    page.has(10, ".items tbody tr");
}

#[test]
fn a_fan_out_that_is_going_is_running_and_follows_its_items() {
    let site = Site::new();
    let load = Step::new("load", wait_for_cancel).for_each("plan").parallelism(2);
    site.add(Job::workflow("import", [plan(5), load]));
    site.start_run("import");
    let page = site.open("/pending");
    page.sees_in(".pending-runs", "The runs that it has started");
    page.sees_in(".pending-runs", "item 1");
    let row = crate::geometry::holding(".pending-runs tr", "item 1");
    let item = page.eval(&format!("{row}.dataset.key")).as_str().unwrap().parse().unwrap();

    page.visit(&site.address("/job?id=import"));
    page.has(1, "[aria-label='load: Running']");
    page.sees_in(".step-details", "0 of 5 succeeded · 2 active · 3 not started");
    page.sees_in(".items", "No item has failed.");
    site.runtime.block_on(site.scheduler.cancel(item)).unwrap();
    page.sees_in(".items", "Item 1");
}

#[test]
fn a_nested_run_links_both_ways_whether_or_not_it_is_a_workflows() {
    let site = Site::new();
    site.add(Job::workflow("flow", [Step::new("only", || async {})]));
    site.add(Job::workflow("outer", ["tidy", "flow"].map(|job| Step::for_job(job, job))));
    let run = site.run("outer");
    let view = site.runtime.block_on(site.scheduler.workflow_run(run)).unwrap().unwrap();
    let page = site.open(&format!("/workflow?id={run}"));
    for step in view.steps() {
        let job = step.name();
        page.click(&format!("{job}: Succeeded"));
        page.click(&step.nested_run_id().unwrap().to_string());
        page.sees_in("h1", &format!("A run of {job}"));
        if job == "flow" {
            page.click("View graph");
            page.has(1, "[aria-label='only: Succeeded']");
        }
        page.click(&format!("Step {job} of its parent run"));
        page.sees_in("h1", "A run of outer");
    }
}

#[test]
fn a_jobs_page_shows_its_steps_kinds_and_its_metadata() {
    let site = Site::new();
    let steps = [
        plan(1),
        Step::for_handler("load", "email").for_each("plan"),
        Step::for_handler("clear", "email").broadcast(),
        Step::for_job("call", "tidy"),
        Step::sleep("settle", Duration::from_secs(3600)),
        Step::signal("approved"),
    ];
    site.add(Job::workflow("all", steps).metadata("team", "<b>data"));
    let page = site.open("/job?id=all");
    for caption in ["For each of plan", "On every node", "Job tidy", "Sleep · 1h", "Signal"] {
        page.paints(".step", caption);
    }
    page.sees_in("[aria-label=Settings]", r#""team": "<b>data""#);
    page.click("approved");
    page.sees_in(".step-details", "Waits for the signal approved");
    assert_eq!(page.count(".step-details button"), 0);
}

#[test]
fn a_broadcast_lists_its_nodes_and_an_edit_keeps_its_scope() {
    let directory = TempDir::new().unwrap();
    let url = format!("sqlite:{}/jobs.db", directory.path().display());
    let node = async |name: &'static str, result: Result<(), &'static str>| {
        let store = Store::open(&url).await.unwrap().poll_interval(Duration::from_millis(20));
        let builder = Scheduler::builder().no_discovery().store(store.node_name(name));
        builder.handler("clear", move || async move { result }).start().await.unwrap()
    };
    let site = Site::of(node("blue", Ok(())));
    let _green = site.runtime.block_on(node("green", Err("the cache is locked")));
    site.add(Job::for_handler("flush", "clear").scope(Scope::Broadcast));
    let page = site.open("/edit?id=flush");
    page.fill("Group", "caches");
    page.click("Save changes");
    page.sees_in("[aria-label=Settings]", "Every live node");
    assert_eq!(site.job("flush").unwrap().scope(), Scope::Broadcast);

    site.run("flush");
    page.paints(".step", "1/2 nodes · 1 failed");
    page.click("Open this run");
    page.sees_in("h1", "A run of flush");
    for (name, outcome) in [("blue", "Succeeded"), ("green", "the cache is locked")] {
        let row = crate::geometry::holding(".items tr", name);
        page.until(&format!("{row}?.innerText.includes({outcome:?})"));
    }
    page.click("blue");
    page.sees_in("h1", "of step broadcast of flush");
}
