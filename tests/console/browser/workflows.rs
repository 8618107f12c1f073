use scheduler_runtime::{Job, Step};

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
