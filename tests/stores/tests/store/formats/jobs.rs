//! The jobs as they were given to the node that wrote the fixtures.

use scheduler_runtime::{
    Calendar, Cron, Days, Dialect, Job, Misfire, Overlap, Recovery, Trigger, TriggerContext,
};

use crate::support::*;

/// Each is the trigger of a job with this id and the handler `note`.
pub fn triggers() -> [(&'static str, Trigger); 10] {
    let cron = |dialect, text| Trigger::cron(Cron::parse_as(dialect, text).unwrap());
    let calendar = Calendar::new()
        .exclude_dates(["2027-01-05".parse().unwrap()])
        .exclude_yearly(1, 6)
        .exclude_days("Thu".parse().unwrap())
        .exclude_hours("08:00-09:30".parse().unwrap())
        .exclude_cron("* 10 * * *".parse().unwrap());
    let confined = Trigger::fixed_rate(secs(3600))
        .zone("America/New_York".parse().unwrap())
        .window("09:00-17:00".parse().unwrap())
        .days(Days::WEEKDAYS)
        .start(at(86_400))
        .end(at(365 * 86_400))
        .calendar(calendar);
    [
        ("unix", cron(Dialect::Unix, "30 9 * * 1").zone("Europe/Berlin".parse().unwrap())),
        ("spring", cron(Dialect::Spring, "45 * * * * *")),
        ("quartz", cron(Dialect::Quartz, "0 0 12 ? * 6#3 2027")),
        ("rate", rate(15).max_runs(3).data(json!({"from": "trigger"}))),
        ("delay", Trigger::fixed_delay(secs(25))),
        ("at", Trigger::at(at(40))),
        ("after", Trigger::after(secs(35))),
        ("finished", Trigger::at(at(1))),
        ("jitter", Trigger::at(at(30)).jitter(secs(10))),
        ("confined", confined),
    ]
    .map(|(id, trigger)| (id, trigger.id("main")))
}

pub fn added() -> Vec<Job> {
    let job = Job::for_handler;
    let from = |second| Trigger::at(at(second));
    let mut jobs = vec![
        job("skip", "note").overlap(Overlap::Skip).misfire(Misfire::Skip).misfire_grace(secs(5)),
        job("queue", "note").overlap(Overlap::Queue).misfire(Misfire::CatchUp).max_catch_up(7),
        job("allow", "note").overlap(Overlap::Allow).max_concurrent(4).max_backoff(secs(90)),
        job("counter", "count").data(0).trigger(rate(8)),
        job("echo", "echo").data(json!({"text": "it's é", "number": 0.1})),
        job("eventful", "work").timeout(secs(3)),
        job("retrying", "fail").data("no luck").retries(1).backoff(secs(20)).trigger(from(10)),
        job("leased", "work").data(20).trigger(from(15)),
        job("abandon", "work").data(20).recovery(Recovery::Abandon).trigger(from(15)),
        every("paused", 30),
        every("grouped", 30).group("paused group"),
        Job::new("closure", note).trigger(rate(30)),
    ];
    jobs.extend(triggers().map(|(id, trigger)| job(id, "note").trigger(trigger)));
    jobs
}

pub fn declared() -> [Job; 2] {
    let own = |context: &TriggerContext| Some(context.now() + secs(28));
    [
        every("declared", 18).group("reports").retries(2).data(json!({"b": 1, "a": [2.5]})),
        Job::for_handler("custom", "note").trigger(Trigger::new(own)),
    ]
}
