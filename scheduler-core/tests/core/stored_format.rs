//! Triggers, cursors and policies come back equal from the JSON that a store keeps.

use std::time::Duration;

use proptest::option::of;
use proptest::prelude::*;
use proptest::sample::select;
use scheduler_core::Dialect::{Quartz, Spring, Unix};
use scheduler_core::internal::{
    Cursor, Now, Policy, Situation, Storable, StoredCursor, StoredPolicy, StoredTrigger,
};
use scheduler_core::{
    Calendar, Cron, Days, Misfire, Overlap, Recovery, Trigger, TriggerContext, Window, Zone,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::support::*;
use crate::trigger_model::cases;

fn through_json<T: Serialize + DeserializeOwned>(row: T) -> T {
    serde_json::from_str(&serde_json::to_string(&row).unwrap()).unwrap()
}

fn reread(trigger: &Trigger, declared: &[Trigger]) -> Trigger {
    through_json(StoredTrigger::from(trigger)).read(declared).unwrap()
}

fn length() -> impl Strategy<Value = Duration> {
    (1_000..1_000_000_000_000_u64).prop_map(Duration::from_micros)
}

/// The dialects number weekdays, and join the two day fields, in different ways.
fn crons() -> impl Strategy<Value = Cron> {
    let native = [
        (Unix, "30 9 1,15 * 1"),
        (Unix, "*/5 * * * 7"),
        (Unix, "@weekly"),
        (Spring, "0 30 9 1,15 * 1"),
        (Spring, "*/10 * * L-2 * *"),
        (Quartz, "0 30 9 ? * 1"),
        (Quartz, "0 0 12 ? * 6#3 2030-2040/2"),
        (Quartz, "0 0 12 LW * ?"),
    ];
    let foreign =
        ["0 30 9 * * 1", "0 0 9 1,15 May-Aug Mon,Wednesday 2030/2", "0 1, 2 */3 * * 2-6", "@daily"];
    let native = native.map(|(dialect, text)| Cron::parse_as(dialect, text).unwrap());
    let foreign = foreign.map(|text| text.parse::<cron::Schedule>().unwrap().into());
    (select([&native[..], &foreign].concat()), of(Just(zone("Asia/Tokyo"))))
        .prop_map(|(cron, zone)| zone.into_iter().fold(cron, Cron::in_zone))
}

fn schedules() -> impl Strategy<Value = Trigger> {
    let whole_day = (0..86_400_u32).prop_map(|second| {
        let time = chrono::NaiveTime::MIN + SECOND * second;
        Window::new(time, time)
    });
    prop_oneof![
        4 => cases().prop_map(|case| case.trigger()),
        3 => crons().prop_map(Trigger::cron),
        2 => crons().prop_map(|cron| Trigger::fixed_rate(HOUR).calendar(Calendar::new().exclude_cron(cron))),
        1 => whole_day.prop_map(|window| Trigger::fixed_rate(HOUR).window(window).days(Days::ALL)),
        1 => (length(), length()).prop_map(|(a, b)| Trigger::fixed_rate(a).initial_delay(b)),
        1 => (length(), length()).prop_map(|(a, b)| Trigger::fixed_delay(a).initial_delay(b)),
        1 => length().prop_map(|later| Trigger::at(at("1960-01-01T00:00:00Z") + later * 3000)),
        1 => length().prop_map(Trigger::after),
        1 => (length(), length()).prop_map(|(a, b)| Trigger::fixed_rate(a).anchor(Instant::UNIX_EPOCH + b)),
    ]
}

fn triggers() -> impl Strategy<Value = Trigger> {
    let data = select(vec![Value::Null, json!(0.5), json!({"a": [null, "\0é"]})]);
    (schedules(), of("[a-z'\"é]{1,5}"), of(1..4_u32), of(length()), of(data)).prop_map(
        |(mut trigger, id, max_runs, jitter, data)| {
            trigger = id.into_iter().fold(trigger, Trigger::id);
            trigger = max_runs.into_iter().fold(trigger, Trigger::max_runs);
            trigger = jitter.into_iter().fold(trigger, Trigger::jitter);
            data.into_iter().fold(trigger, Trigger::data)
        },
    )
}

prop_compose! {
    fn policies()(
        overlap in of(select(&[Overlap::Skip, Overlap::Queue, Overlap::Allow, Overlap::Replace, Overlap::QueueAll][..])),
        max_concurrent in of(1..3_u32),
        misfire in select(&[Misfire::RunOnce, Misfire::Skip, Misfire::CatchUp][..]),
        recovery in select(&[Recovery::Rerun, Recovery::Abandon][..]),
        (max_catch_up, retries, priority) in (99..102_u32, 0..3_u32, -1..2_i32),
        (max_queued, on_failure, expect_success_within) in (99..102_u32, of(select(&["page", "-"][..])), of(length())),
        key in of(of(select(&["acme", "\""][..]))),
        [timeout, grace, backoff, max_backoff] in [of(length()), of(length()), of(length()), of(length())],
    ) -> Policy {
        let mut usual = Policy::DEFAULT;
        key.into_iter().for_each(|key| usual.limits.add("tenant", key));
        Policy {
            overlap, max_concurrent, misfire, recovery, max_catch_up, retries, timeout, priority,
            max_queued, expect_success_within,
            on_failure: on_failure.map(Into::into),
            limits: usual.limits,
            misfire_grace: grace.unwrap_or(usual.misfire_grace),
            backoff: backoff.unwrap_or(usual.backoff),
            max_backoff: max_backoff.unwrap_or(usual.max_backoff),
        }
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_trigger_comes_back_equal(trigger in triggers()) {
        prop_assert_eq!(reread(&trigger, &[]), trigger);
    }

    #[test]
    fn a_policy_comes_back_equal_unless_it_is_invalid(policy in policies()) {
        let read = Policy::try_from(through_json(StoredPolicy::from(&policy)));
        prop_assert_eq!(read.ok(), policy.check().ok().map(|()| policy));
    }

    /// It may come back on the other clock, which is the same while both show one time.
    #[test]
    fn a_cursor_comes_back_equal_at_each_step(trigger in triggers(), case in cases()) {
        let situation = |time| Situation {
            trigger: &trigger,
            job: "job",
            default_zone: Zone::UTC,
            now: Now { wall: time, steady: time },
        };
        let mut now = situation(case.now.timestamp_micros());
        let Ok(mut cursor) = Cursor::start(&now) else { return Ok(()) };
        let mut stored = cursor;
        for step in 0..12 {
            let row = StoredCursor::from(stored);
            stored = through_json(row).try_into().unwrap();
            prop_assert_eq!(StoredCursor::from(stored), row);
            prop_assert_eq!(stored.next_slot(&now), cursor.next_slot(&now));
            prop_assert_eq!(stored.has_ended(), cursor.has_ended());
            match step % 3 {
                0 => {
                    now = cursor.deadline().map_or(now, |due| situation(due.at.max(now.now.wall)));
                    let take = |own: &mut Cursor| own.take_due(&now, &Policy::DEFAULT, None);
                    prop_assert_eq!(take(&mut stored), take(&mut cursor));
                }
                1 => prop_assert_eq!(stored.run_started(&trigger), cursor.run_started(&trigger)),
                _ => prop_assert_eq!(stored.run_ended(&now, None), cursor.run_ended(&now, None)),
            }
        }
    }
}

#[test]
fn a_users_schedule_comes_back_only_where_it_is_declared() {
    let trigger = Trigger::new(|context: &TriggerContext| Some(context.now() + HOUR)).id("own");
    assert_eq!(reread(&trigger, std::slice::from_ref(&trigger)), trigger);

    let stand_in = reread(&trigger, &[trigger.clone().id("other")]);
    assert!(stand_in.lacks_schedule());
    assert_eq!(json!(StoredTrigger::from(&stand_in)), json!(StoredTrigger::from(&trigger)));
}
