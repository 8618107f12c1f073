use scheduler_runtime::{Job, JobContext, Next, Outcome, Step};

use crate::geometry::first;
use crate::page::RIGHT;
use crate::site::Site;

#[test]
fn a_failed_run_is_drawn_retried_and_cancelled() {
    let site = Site::new();
    let run = site.run("pipeline");
    let page = site.open("/job?id=pipeline");
    page.has(3, ".step");
    page.click("View graph");
    page.sees_in("h1", "A run of pipeline");
    page.sees_in(".step-details", "row 7 is bad");
    page.has(1, "[aria-label='load: Skipped']");
    page.click("extract: Succeeded");
    page.sees_in(".step-details", "42 rows");
    page.press(RIGHT);
    assert_eq!(page.focused(), "transform: Failed");

    page.click(&format!("Retry run {run}"));
    page.has(1, "[aria-label='load: Running']");
    page.has(1, "[aria-label='transform: Succeeded']");
    page.click(&format!("Cancel run {run}"));
    page.click("Cancel run");
    page.has(1, "[aria-label='load: Cancelled']");
}

#[test]
fn the_failed_step_of_a_thousand_is_brought_into_view() {
    let site = Site::new();
    let parts = (0..999).map(|n| {
        let part = move || async move { if n == 700 { Err("it is corrupt") } else { Ok(()) } };
        Step::new(format!("part-{n}"), part).after(["split"])
    });
    site.add(Job::workflow("wide", parts.chain([Step::new("split", || async {})])));
    let page = site.open(&format!("/workflow?id={}", site.run("wide")));
    page.has(1000, ".step");
    page.sees_in(".step-details", "part-700");
    page.until(
        "[document.querySelector('.step.failed').getBoundingClientRect()].some(({ x, y }) =>
            document.elementFromPoint(x + 20, y + 20)?.closest('.step.failed'))",
    );
}

#[test]
fn a_failed_run_opens_on_its_cause_and_not_on_an_allowed_failure() {
    let site = Site::new();
    let steps = |last: Result<(), &'static str>| {
        [
            Step::new("archive", || async { Err::<(), _>("no archive") }).allow_failure(),
            Step::new("publish", move || async move { last }).after(["archive"]),
        ]
    };
    let guard = |ctx: JobContext, next: Next| async move {
        if ctx.step() == Some("publish") { Outcome::vetoed("closed") } else { next.run().await }
    };
    site.add(Job::workflow("failed", steps(Err("the table is locked"))));
    site.add(Job::workflow("vetoed", steps(Ok(()))).middleware(guard));
    let page = site.open("/nodes");
    for (id, why) in [("failed", "the table is locked"), ("vetoed", "vetoed: closed")] {
        for fragment in [format!("/workflow?id={}", site.run(id)), format!("/job?id={id}")] {
            page.visit(&format!("{}#{fragment}", site.url));
            page.sees_in("h1", id);
            page.paints(".step-details", why);
            page.paints(".step", "Failed · allowed");
        }
    }
}

#[test]
fn long_step_names_are_told_apart() {
    let site = Site::new();
    let name = |n| format!("export-customer-orders-region-{n:02}-to-the-warehouse-staging-area");
    site.add(Job::workflow("export", (0..40).map(|n| Step::new(name(n), || async {}))));
    let page = site.open(&format!("/workflow?id={}", site.run("export")));
    page.until(&first(".step"));
    let whole_names = page.eval(
        "[...document.querySelectorAll('.step')].flatMap((step) => {
            const [box, title, note] = [...step.querySelectorAll('rect, text')];
            const [outer, upper, lower] = [box, title, note].map((own) => own.getBoundingClientRect());
            const fits = upper.right <= outer.right && upper.bottom <= lower.top + 1
                && lower.bottom <= outer.bottom;
            return fits ? [title.textContent] : [];
        })",
    );
    assert_eq!(whole_names, serde_json::json!((0..40).map(name).collect::<Vec<_>>()));
}

#[test]
fn the_list_of_runs_links_to_a_workflows_run() {
    let site = Site::new();
    site.run("tidy");
    site.run("pipeline");
    let page = site.open("/runs");
    page.has(2, "tbody tr");
    page.has(1, "a[href^='#/workflow']");
    page.click("View graph");
    page.paints(".step-details", "row 7 is bad");
}
