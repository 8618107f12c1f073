//! The list of limits, the dialog that changes one, and the forms that name them.

use scheduler_runtime::{Job, Limit, Scheduler};
use serde_json::json;

use crate::site::{Site, wait_for_cancel};

fn site() -> Site {
    let builder = Scheduler::builder().no_discovery().handler("hang", wait_for_cancel);
    let builder = builder.limit(Limit::new("tenant").concurrency(1)).limit(Limit::new("<b>mail"));
    Site::of(async { builder.start().await.unwrap() })
}

#[test]
fn a_waiting_run_leads_to_its_limit_and_starts_once_that_is_raised() {
    let site = site();
    for id in ["a", "b"] {
        site.enqueue(Job::for_handler(id, "hang").limit_by("tenant", "acme"));
    }
    let page = site.open("/pending");
    page.sees_in(".pending-runs", "The limit tenant for acme");
    page.click("tenant");
    page.sees("<b>mail");
    let count = |column: &str| format!("[data-key=tenant] [data-label={column}]");
    page.sees_in(&count("Waiting"), "1");

    page.click("Change tenant");
    page.fill("Runs at once", "2");
    page.fill("Starts", "10");
    page.fill("In any", "30");
    page.click("Save");
    page.sees_in("#dialog", "In any: give a unit");
    page.fill("In any", "30s");
    page.click("Save");
    page.sees_in(&count("Running"), "2");
    page.sees_in(&count("Starts"), "10 in 30s");
}

#[test]
fn the_forms_take_limits_and_a_priority() {
    let site = site();
    site.add(Job::for_handler("a", "hang").limit("<b>mail"));
    let page = site.open("/edit?id=a");
    page.fill("Priority", " -5");
    page.fill("Under limits", "tenant=a = b \n\n <b>mail");
    page.click("Save changes");
    page.sees_in("[aria-label=Settings]", "<b>mail, tenant = a = b");
    let policies = json!({"priority": -5, "limit": "<b>mail", "limit_by": {"tenant": "a = b"}});
    assert_eq!(json!(site.job("a").unwrap().policies()), policies);

    page.visit(&site.address("/enqueue"));
    page.fill("Under limits", "tennant");
    page.click("Enqueue run");
    page.sees_in(".faults", "did you mean \"tenant\"");
}
