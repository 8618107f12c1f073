mod cluster;
mod conflicts;
mod fields;
mod run_now;

use scheduler_runtime::Job;
use serde_json::{from_value, json};

use crate::site::Site;

#[test]
fn a_job_is_made_with_a_preview_and_removed() {
    let site = Site::new();
    let page = site.open("/jobs");
    page.click("New job");
    page.fill("Id", "digest");
    page.fill("Expression", "0 25 * * *");
    page.sees_in(".preview .error", "25");
    page.click("Create job");
    page.sees_in(".faults", "25");

    page.fill("Expression", "0 9 * * *");
    page.fill("Zone", "Asia/Tokyo");
    page.sees_in(".preview", "09:00:00 +09:00");
    page.fill("Data", "[1,");
    page.click("Create job");
    page.sees_in(".faults", "The data is not JSON");
    page.fill("Data", "[9007199254740993]");
    page.click("Create job");
    page.sees_in("h1", "digest");
    let made = site.definition("digest");
    assert_eq!(made["data"], json!([9_007_199_254_740_993_u64]));
    assert_eq!(made["triggers"][0]["zone"], "Asia/Tokyo");

    page.click("Remove digest");
    page.click("Keep it");
    page.has(0, "dialog[open]");
    assert!(site.job("digest").is_some());
    page.click("Remove digest");
    page.click("Remove job");
    page.sees_in("h1", "Jobs");
    assert!(site.job("digest").is_none());
}

#[test]
fn an_edit_changes_only_what_was_typed() {
    let site = Site::new();
    let numbers =
        json!({ "id": u64::MAX, "whole": 1.0, "tiny": 1.2345678901234567e-300, "text": "1.0" });
    let triggers = [
        json!({
            "id": "main", "fixed_rate": "1h", "initial_delay": "5m", "window": "09:00-17:00",
            "days": "MON-FRI", "zone": "Europe/Berlin", "start": "2090-01-01", "max_runs": 7,
            "jitter": "3s", "calendars": [{ "yearly": [[12, 25]] }], "data": numbers,
        }),
        json!({ "cron": "0 0 12 ? * 2", "dialect": "quartz", "start": "2090-01-01", "data": null }),
    ];
    let policies =
        json!({ "retries": 2, "max_backoff": "5m", "misfire": "catch_up", "recovery": "abandon" });
    let job = Job::for_handler("digest", "email").group("mail").data(&numbers);
    let job = job.policies(&from_value(policies).unwrap());
    site.add(triggers.map(|own| from_value(own).unwrap()).into_iter().fold(job, Job::trigger));
    let mut expected = site.definition("digest");

    let page = site.open("/job?id=digest");
    page.sees(&u64::MAX.to_string());
    page.click("Edit");
    page.fill("Every", "2h");
    page.fill("Retries", "5");
    // So that the data is read back from the field.
    page.click("Data");
    page.eval("document.activeElement.setSelectionRange(0, 0)");
    page.press(" ");
    page.click("Save changes");
    page.sees("Saved digest");
    expected["triggers"][0]["fixed_rate"] = json!("2h");
    expected["policies"]["retries"] = json!(5);
    assert_eq!(site.definition("digest"), expected);
}
