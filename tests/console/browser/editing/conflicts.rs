//! Someone else changes the job while its form is open.

use scheduler_runtime::{Job, Trigger};
use serde_json::json;

use crate::site::Site;

fn digest(expressions: &[(&str, &str)]) -> Job {
    let trigger = |(id, text): &(&str, &str)| Trigger::cron(text.parse().unwrap()).id(id);
    expressions.iter().map(trigger).fold(Job::for_handler("digest", "email"), Job::trigger)
}

#[test]
fn the_later_of_two_edits_is_told_of_the_earlier_and_keeps_both() {
    let site = Site::new();
    site.add(digest(&[("a", "0 1 * * *"), ("b", "0 2 * * *"), ("c", "0 3 * * *")]));
    let page = site.open("/edit?id=digest");
    page.fill("Retries", "5");
    page.fill("Data", "{\"mine\": true}");
    page.set("triggers[0].cron", "0 11 * * *");
    page.set("triggers[2].cron", "0 13 * * *");

    let in_tokyo = Trigger::cron("0 1 * * *".parse().unwrap()).zone("Asia/Tokyo".parse().unwrap());
    let theirs = digest(&[("d", "0 4 * * *")]).trigger(in_tokyo.id("a")).group("<b>x").retries(2);
    site.runtime.block_on(site.scheduler.replace(theirs)).unwrap();
    let earlier = site.definition("digest");
    page.click("Save changes");
    page.sees_in(".conflict", "Someone else has changed this job");
    page.sees_in(".conflict", "Group: they set <b>x.");
    page.sees_in(".conflict", "Retries: they set 2, and the form has your 5.");
    assert_eq!(site.definition("digest"), earlier);
    page.holds("retries", "5");
    page.holds("group", "<b>x");

    page.save();
    let both = site.definition("digest");
    assert_eq!((&both["group"], &both["data"]), (&json!("<b>x"), &json!({ "mine": true })));
    assert_eq!(both["policies"], json!({ "retries": 5 }));
    let triggers = both["triggers"].as_array().unwrap().iter();
    let triggers: Vec<_> =
        triggers.map(|own| json!([own["id"], own["cron"], own["zone"]])).collect();
    let expected = [
        json!(["d", "0 4 * * *", null]),
        json!(["a", "0 11 * * *", "Asia/Tokyo"]),
        json!(["c", "0 13 * * *", null]),
    ];
    assert_eq!(triggers, expected);
}

#[test]
fn after_a_conflict_the_own_changes_can_be_discarded() {
    let site = Site::new();
    site.add(digest(&[]));
    let page = site.open("/edit?id=digest");
    page.fill("Retries", "5");
    site.runtime.block_on(site.scheduler.replace(digest(&[]).retries(2))).unwrap();
    page.click("Save changes");
    page.click("Discard my changes");
    page.holds("retries", "2");
    page.has(0, ".conflict");
}

#[test]
fn a_job_that_was_removed_meanwhile_can_be_made_again_from_the_form() {
    let site = Site::new();
    site.add(digest(&[("a", "0 1 * * *")]).data([1]).group("mail"));
    let mut expected = site.definition("digest");
    let page = site.open("/edit?id=digest");
    page.fill("Retries", "5");
    site.runtime.block_on(site.scheduler.remove("digest")).unwrap();
    page.click("Save changes");
    page.sees_in(".conflict", "has been removed");
    assert!(site.job("digest").is_none());
    page.click("Create job");
    page.sees("Created digest");
    expected["policies"]["retries"] = json!(5);
    assert_eq!(site.definition("digest"), expected);
}
