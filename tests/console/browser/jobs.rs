use scheduler_runtime::{Job, JobState};

use crate::page::Page;
use crate::site::{ERROR, Site, wait_for_cancel};

#[test]
fn a_failing_job_is_found_read_paused_and_resumed() {
    let site = Site::new();
    site.run("backup");
    let page = site.open("/");
    page.sees("1 job is failing");
    page.sees_in("[aria-label='Needs attention']", ERROR);
    page.has(1, ".lane .run.bad");

    page.click("backup");
    page.sees_in("[aria-label=History]", ERROR);
    page.sees_in("[aria-label=Schedule]", "2090");
    page.sees("It is declared in the program");

    page.click("Pause backup");
    page.sees_in(".about", "Paused");
    assert_eq!(site.job("backup").unwrap().state(), JobState::Paused);
    page.click("Resume backup");
    page.sees_in(".about", "Scheduled");
    assert_eq!(site.job("backup").unwrap().state(), JobState::Scheduled);

    site.runtime.block_on(site.scheduler.pause_group("upkeep")).unwrap();
    page.click("Jobs");
    page.click("Resume tidy");
    page.sees("tidy is still paused, because its group, upkeep, or the whole scheduler is");
}

#[test]
fn a_run_is_started_and_cancelled() {
    let site = Site::new();
    site.add(Job::new("slow", wait_for_cancel));
    let page = site.open("/job?id=slow");
    page.click("Run now slow");
    page.sees_in("[aria-label='In progress']", "Running");
    let run = site.job("slow").unwrap().running()[0].run_id();
    page.click(&format!("Cancel run {run}"));
    page.click("Cancel run");
    page.sees_in("[aria-label=History]", "Cancelled");
    page.click("Errors only");
    page.sees("No errors");
}

#[test]
fn the_list_is_searched_and_paged_and_keeps_its_place_in_the_address() {
    let site = Site::new();
    (0..60).for_each(|n| site.add(Job::for_handler(format!("mail/{n:02}"), "email")));
    // With a slash at the end of the path, which relative links have to allow for too.
    let page = Page::open(&format!("{}/#/jobs", site.url));
    page.fill("Search by id", "MAIL");
    page.until("!document.body.innerText.includes('backup')");
    page.has(50, "tbody tr");
    page.click("Next");
    page.has(10, "tbody tr");
    page.reload();
    page.has(10, "tbody tr");
    assert_eq!(page.eval("document.querySelector('#search').value"), "MAIL");
    page.click("Failing");
    page.sees("No job matches");
}
