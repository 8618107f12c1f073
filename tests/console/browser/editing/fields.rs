//! What is typed into the form, and what is stored for it.

use std::time::Duration;

use scheduler_console::Console;
use scheduler_runtime::{Data, Job, JobContext, JobState, Scheduler, Trigger};
use serde_json::{Value, from_value, json};

use crate::page::Page;
use crate::site::{Site, serve};

impl Site {
    pub(super) fn with_digest(triggers: Value) -> Self {
        let site = Self::new();
        let triggers: Vec<Trigger> = from_value(triggers).unwrap();
        site.add(triggers.into_iter().fold(Job::for_handler("digest", "email"), Job::trigger));
        site
    }
}

/// A script that finds a control by its place in the job, as in `triggers[1].cron` or `retries`,
/// since the labels of two triggers are alike.
fn control(path: &str) -> String {
    match path.strip_prefix("triggers[").and_then(|rest| rest.split_once("].")) {
        Some((index, name)) => format!(
            "document.querySelectorAll('.trigger-editor')[{index}]?.querySelector('[name={name}]')"
        ),
        None => format!("document.querySelector('main [name={path}]')"),
    }
}

impl Page {
    #[track_caller]
    pub(super) fn holds(&self, path: &str, text: &str) {
        self.until(&format!("{}?.value === {text:?}", control(path)));
    }

    /// Pastes over what a control holds.
    #[track_caller]
    pub(super) fn set(&self, path: &str, text: &str) {
        let control = control(path);
        self.until(&control);
        self.eval(&format!(
            "Object.assign({control}, {{ value: {text:?} }}).dispatchEvent(new Event('input'))"
        ));
    }

    #[track_caller]
    pub(super) fn save(&self) {
        self.click("Save changes");
        self.until("location.hash.startsWith('#/job?')");
    }

    /// The save is refused with these words, and the field is marked, has the focus and is as typed.
    #[track_caller]
    fn refuses(&self, path: &str, text: &str, words: &str) {
        self.set(path, text);
        self.click("Save changes");
        self.sees_in(".faults", words);
        let control = control(path);
        self.until(&format!("document.activeElement === {control}"));
        assert_eq!(self.eval(&format!("{control}.ariaInvalid")), "true");
        self.holds(path, text);
        self.set(path, "");
    }
}

#[test]
fn an_edit_keeps_saved_data_and_leaves_a_finished_job_finished() {
    let runtime = &Site::new().runtime;
    let count = |ctx: JobContext, Data(count): Data<u32>| async move { ctx.save_data(count + 1) };
    let scheduler = runtime.block_on(Scheduler::builder().handler("count", count).start()).unwrap();
    let url = serve(runtime, Console::guarded_by_app(scheduler.clone()).router());
    let counting = |id, trigger| Job::for_handler(id, "count").data(0).trigger(trigger);
    let far_off = Trigger::cron("0 0 2 1 1 ? 2090".parse().unwrap());
    let jobs = [counting("sync", far_off), counting("once", Trigger::after(Duration::ZERO))];
    runtime.block_on(scheduler.add_all(jobs)).unwrap();
    let run = || runtime.block_on(async { scheduler.run_now("sync").await.unwrap().await });
    let job = |id| runtime.block_on(scheduler.job(id)).unwrap().unwrap();
    let data = |page: &Page| {
        page.eval("fetch('api/job?id=sync').then((own) => own.json()).then((own) => [own.given_data, own.data])")
    };

    run();
    let page = Page::open(&format!("{url}/#/edit?id=sync"));
    page.fill("Expression", "0 0 3 1 1 ? 2090");
    run();
    page.save();
    assert_eq!(data(&page), json!([0, 2]));

    page.click("Edit");
    page.holds("data", "0");
    page.click("Discard the saved data");
    page.save();
    assert_eq!(data(&page), json!([0, 0]));

    page.visit(&format!("{url}/#/job?id=once"));
    page.sees_in(".about", "Finished");
    page.click("Edit");
    page.save();
    let once = job("once");
    assert_eq!((once.state(), once.stats().runs()), (JobState::Finished, 1));
}

#[test]
fn a_trigger_is_added_after_the_first_of_two_is_removed() {
    let site = Site::with_digest(json!([{ "cron": "0 9 * * *" }, { "cron": "0 10 * * *" }]));
    let kept = site.definition("digest")["triggers"][1].clone();
    let page = site.open("/edit?id=digest");
    page.click("Remove trigger 1");
    page.click("Add trigger");
    page.set("triggers[1].cron", "0 11 * * *");
    page.save();
    let triggers = &site.definition("digest")["triggers"];
    assert_eq!((&triggers[0], &triggers[1]["cron"]), (&kept, &json!("0 11 * * *")));
}

#[test]
fn a_cron_expression_changes_its_length_and_keeps_a_dialect_that_still_fits() {
    let site = Site::with_digest(json!([
        { "cron": "0 0 9 * * *" },
        { "cron": "0 0 9 * * * 2090" },
        { "cron": "@daily" },
        { "cron": "0 0 9 * * 2", "dialect": "quartz" },
    ]));
    let page = site.open("/edit?id=digest");
    let wanted = [
        ("0 9 * * *", "unix"),
        ("0 9 * * *", "unix"),
        ("0 0 9 * * *", "spring"),
        ("0 0 8 * * 2", "quartz"),
    ];
    for (index, (cron, _)) in wanted.iter().enumerate() {
        // As it is while someone types.
        page.set(&format!("triggers[{index}].cron"), "0");
        page.set(&format!("triggers[{index}].cron"), cron);
    }
    page.save();
    for (index, (cron, dialect)) in wanted.into_iter().enumerate() {
        let trigger = &site.definition("digest")["triggers"][index];
        assert!(trigger["cron"].as_str().unwrap().starts_with(cron), "{trigger}");
        assert_eq!(trigger["dialect"], dialect);
    }
}

#[test]
fn a_mistake_names_its_field_and_loses_nothing() {
    let site = Site::with_digest(json!([{ "cron": "0 9 * * *" }, { "cron": "0 10 * * *" }]));
    let before = site.definition("digest");
    let page = site.open("/edit?id=digest");
    page.refuses("retries", "three", "Retries: \"three\" is not a whole number");
    page.refuses("timeout", "30", "Timeout: give a unit, as in 30s");
    page.refuses("max_catch_up", "0", "Most to catch up: must be from 1");
    page.refuses("triggers[1].jitter", "5", "Trigger 2, Jitter: give a unit, as in 5s");
    page.refuses("triggers[1].end", "31.1.2090", "Trigger 2, Until: `31.1.2090` is not a date");
    page.refuses("triggers[0].cron", "-", "Trigger 1, Expression: a job doesn't keep a trigger");
    assert_eq!(site.definition("digest"), before);

    page.set("triggers[0].cron", "0 9 * * *");
    page.set("retries", " ３ ");
    page.set("timeout", "３０ｓ");
    page.set("max_catch_up", "1,000");
    page.save();
    let policies = json!({ "retries": 3, "timeout": "30s", "max_catch_up": 1000 });
    assert_eq!(site.definition("digest")["policies"], policies);
}

#[test]
fn dates_reopen_in_their_zone() {
    let site = Site::with_digest(json!([
        { "at": "2090-01-31 09:00", "zone": "Asia/Shanghai" },
        // It starts in the second pass of a repeated hour.
        {
            "cron": "0 9 * * *", "zone": "Europe/Berlin",
            "start": "2089-10-30T02:30:00+01:00", "end": "2090-12-31",
        },
    ]));
    let before = site.definition("digest");
    let page = site.open("/edit?id=digest");
    page.holds("triggers[0].at", "2090-01-31 09:00");
    page.holds("triggers[0].zone", "Asia/Shanghai");
    page.holds("triggers[1].start", "2089-10-30 02:30");
    page.holds("triggers[1].end", "2090-12-31");
    page.set("triggers[0].at", "2090-01-31 10:00");
    page.set("triggers[1].cron", "0 8 * * *");
    page.save();

    let mut expected = before["triggers"].clone();
    expected[1]["cron"] = json!("0 8 * * *");
    assert_eq!(site.definition("digest")["triggers"][1], expected[1]);
    let once = site.job("digest").unwrap().triggers()[0].next_time();
    assert_eq!(once, "2090-01-31T10:00:00+08:00".parse().ok());
}

#[test]
fn an_anchor_in_a_fixed_offset_is_stored_and_reopens_as_typed() {
    let site = Site::with_digest(json!([{ "fixed_rate": "14d", "start": "2090-01-01" }]));
    let page = site.open("/edit?id=digest");
    page.fill("Zone", "GMT+5:30");
    page.fill("Counted from", "2090-01-02 08:00");
    page.sees_in(".preview", "08:00:00 +05:30");
    page.save();
    assert_eq!(site.job("digest").unwrap().next_time(), "2090-01-02T08:00:00+05:30".parse().ok());
    page.click("Edit");
    page.holds("triggers[0].anchor", "2090-01-02 08:00");
    page.holds("triggers[0].start", "2090-01-01");
}
