//! The list of waiting and running runs, and the page of one run.

mod enqueuing;
mod stored;

use std::time::Duration;

use scheduler_console::Console;
use scheduler_runtime::{Job, Step, Trigger};

use crate::site::{ERROR, Site, wait_for_cancel};

const HOUR: Duration = Duration::from_secs(3600);
const JOB_LINKS: &str = "main a[href^='#/job?']";

fn later(id: &str) -> Job {
    Job::for_handler(id, "email").trigger(Trigger::after(HOUR))
}

#[test]
fn runs_are_listed_with_what_they_wait_for_and_filtered() {
    let site = Site::new();
    site.add(Job::new("slow", wait_for_cancel));
    site.start_run("slow");
    site.start_run("slow");
    site.runtime.block_on(site.scheduler.pause_group("mail")).unwrap();
    site.enqueue(later("later"));
    site.enqueue(Job::for_handler("held", "email").group("mail"));
    site.enqueue(Job::for_handler("flaky", "fail").data(ERROR).retries(1).backoff(HOUR));

    let page = site.open("/runs");
    page.click("Waiting and running");
    page.has(5, "tbody tr");
    for words in ["Its time", "The end of a pause", "Another run of its job", "Its next try", ERROR]
    {
        page.sees_in("tbody", words);
    }
    page.fill("Id of a job or an enqueued run", "slow");
    page.has(2, "tbody tr");
    page.fill("state", "Running");
    page.has(1, "tbody tr");
    page.reload();
    page.sees_in("tbody", "attempt 1");
    page.fill("handler", "email");
    page.click("Clear the filters");
    page.has(5, "tbody tr");
}

#[test]
fn a_long_list_has_pages() {
    let site = Site::new();
    (0..51).for_each(|number| _ = site.enqueue(later(&format!("mail/{number}"))));
    let page = site.open("/pending");
    page.has(50, "tbody tr");
    page.click("Next");
    page.sees_in("tbody", "mail/50");
    page.has(1, "tbody tr");
    page.click("Previous");
    page.has(50, "tbody tr");
}

#[test]
fn a_waiting_run_is_cancelled_from_the_list() {
    let site = Site::new();
    let id = site.enqueue(later("later"));
    let page = site.open("/pending");
    page.click(&format!("Cancel run {id}"));
    page.sees_in("dialog", "won't start");
    page.click("Cancel run");
    page.sees("No run is waiting or running");
    page.visit(&site.address(&format!("/run?id={id}")));
    page.sees_in(".about", "Cancelled");
    page.sees_in(".facts", "Never");
}

#[test]
fn an_enqueued_run_is_followed_to_its_end_and_never_links_to_a_job() {
    let (site, name) = (Site::new(), "<img src=x>&amp;");
    let id = site.enqueue(Job::new(name, wait_for_cancel));
    let page = site.open("/pending");
    page.click(name);
    page.sees_in("h1", &format!("A run of {name}"));
    page.sees_in(".about", "Running");
    assert_eq!(page.count(JOB_LINKS), 0);
    page.click(&format!("Cancel run {id}"));
    page.click("Cancel run");
    page.sees_in(".about", "Cancelled");
    assert_eq!(page.count(&format!("{JOB_LINKS}, main img, [aria-label^=Cancel]")), 0);
    assert_eq!(page.count("[aria-label^=Retry]"), 1);

    page.click("Runs");
    page.click(name);
    page.sees("There is no job with this id");
    page.click("Details");
    page.click(&id.to_string());
    page.sees_in("h1", "A run of");
}

#[test]
fn a_jobs_run_links_to_it_and_an_unknown_run_is_not_found() {
    let site = Site::new();
    let page = site.open(&format!("/run?id={}", site.run("backup")));
    page.sees_in(".faults", ERROR);
    page.click("backup");
    page.sees("Schedule");
    page.visit(&site.address(&format!("/run?id={}", "0".repeat(32))));
    page.sees("there is no run");
    page.visit(&site.address("/job?id=nothing"));
    page.sees("Not found");
}

#[test]
fn an_enqueued_workflows_step_leads_to_its_graph() {
    let site = Site::new();
    site.enqueue(Job::workflow("export", [Step::new("load", wait_for_cancel)]));
    let page = site.open("/pending");
    page.sees("step load");
    page.eval("document.querySelector('tr:has(bdi) a').click()");
    page.sees_in("h1", "Step load of export");
    page.click("View graph");
    page.has(1, ".graph");
    assert_eq!(page.count(JOB_LINKS), 0);
}

#[test]
fn a_read_only_console_lists_runs_and_offers_no_change() {
    let site = Site::with(|scheduler| Console::guarded_by_app(scheduler).read_only(true));
    let id = site.enqueue(later("later"));
    let page = site.open("/");
    for (fragment, words) in
        [("/pending", "Its time"), (&format!("/run?id={id}"), "Details"), ("/enqueue", "read-only")]
    {
        page.visit(&site.address(fragment));
        page.sees_in("main", words);
        assert_eq!(page.count("main button, main a[href='#/enqueue']"), 0, "{fragment}");
    }
}
