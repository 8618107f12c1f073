//! A cursor under clocks that stall, step and disagree.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;
use scheduler_core::internal::{
    Cursor, Deadline, Due, History, Micros, Now, Policy, Situation, Slot, Timeline, to_instant,
    to_micros,
};
use scheduler_core::{Calendar, Misfire, Trigger, TriggerContext, Zone};

use crate::support::*;
use crate::trigger_model::cases;

const NOW: &str = "2027-01-01T00:00:00Z";

/// One trigger of one job, and the two clocks.
#[derive(Clone)]
struct Rig {
    trigger: Trigger,
    policy: Policy,
    now: Now,
    cursor: Cursor,
}

fn situation(trigger: &Trigger, now: Now) -> Situation<'_> {
    Situation { trigger, job: "report", default_zone: Zone::UTC, now }
}

impl Rig {
    fn new(trigger: Trigger) -> Self {
        Self::starting(trigger, at(NOW)).unwrap()
    }

    fn starting(trigger: Trigger, start: Instant) -> Option<Self> {
        let now = Now { wall: start.timestamp_micros(), steady: 42 };
        let cursor = Cursor::start(&situation(&trigger, now)).ok()?;
        Some(Self { trigger, policy: Policy::DEFAULT, now, cursor })
    }

    fn misfire(mut self, misfire: Misfire) -> Self {
        self.policy.misfire = misfire;
        self
    }

    fn pass(&mut self, time: Duration) -> &mut Self {
        self.now.steady += to_micros(time);
        self.step(to_micros(time))
    }

    fn step(&mut self, wall: Micros) -> &mut Self {
        self.now.wall += wall;
        self
    }

    fn take(&mut self) -> Due {
        self.cursor.take_due(&situation(&self.trigger, self.now), &self.policy, None)
    }

    fn next(&self) -> Option<Slot> {
        self.cursor.next_slot(&situation(&self.trigger, self.now))
    }

    fn deadline(&self) -> Option<Deadline> {
        self.cursor.deadline()
    }

    /// How long it is until the deadline, and on which clock.
    fn wait(&self) -> (Duration, Timeline) {
        let Deadline { timeline, at } = self.deadline().unwrap();
        (Duration::from_micros((at - self.now.on(timeline)).max(0) as u64), timeline)
    }

    fn fire_on_time(&mut self) -> Slot {
        let due = self.pass(self.wait().0).take();
        assert_eq!((due.dropped, due.earlier.len(), due.fault), (0, 0, None));
        due.latest.unwrap()
    }

    fn end_run(&mut self, ago: Duration) {
        let history = History::skipped_at(self.now.wall - to_micros(ago));
        self.cursor.run_ended(&situation(&self.trigger, self.now), history).unwrap();
    }

    fn resume(&mut self) {
        self.cursor.resume(&situation(&self.trigger, self.now)).unwrap();
    }
}

fn hourly() -> Trigger {
    Trigger::cron(cron("@hourly"))
}

/// The times of day to run, and the count of dropped slots.
fn summary(due: Due) -> (String, u64) {
    let slots = due.earlier.into_iter().chain(due.latest).map(|slot| to_instant(slot.scheduled));
    (shown(slots, Zone::UTC, "%T"), due.dropped)
}

#[test]
fn a_timer_that_expires_before_the_hour_runs_nothing_early() {
    let mut rig = Rig::new(hourly());
    assert_eq!(rig.pass(HOUR).step(-to_micros(SECOND * 2)).take(), Due::default());
    assert_eq!(summary(rig.pass(SECOND * 2).take()), ("01:00:00".into(), 0));
    assert_eq!(rig.take(), Due::default());
}

#[test]
fn a_job_that_came_due_during_a_suspend_runs_once() {
    let mut rig = Rig::new(Trigger::at(at(NOW) + HOUR));
    assert_eq!(summary(rig.step(to_micros(HOUR * 2)).take()), ("01:00:00".into(), 0));
    assert!(rig.cursor.has_ended());
}

#[test]
fn a_rate_keeps_its_pace_when_the_wall_clock_steps() {
    let mut rig = Rig::new(Trigger::fixed_rate(SECOND * 5));
    for step in [-to_micros(HOUR), to_micros(DAY), 0] {
        rig.fire_on_time();
        assert_eq!(rig.step(step).wait(), (SECOND * 5, Timeline::Steady));
    }
    rig.pass(SECOND * 6).take();
    assert_eq!(rig.wait().0, SECOND * 4);
}

#[test]
fn cron_repeats_no_slot_when_the_wall_clock_steps_back() {
    let mut rig = Rig::new(hourly());
    rig.fire_on_time();
    assert_eq!(rig.step(-to_micros(HOUR)).pass(HOUR).take(), Due::default());
    assert_eq!(rig.wait(), (HOUR, Timeline::Wall));
}

#[test]
fn a_window_repeats_no_slot_when_the_wall_clock_steps_back() {
    let mut rig = Rig::new(Trigger::fixed_delay(MINUTE).window("9-17".parse().unwrap()));
    let first = rig.fire_on_time();
    rig.step(-to_micros(HOUR)).end_run(Duration::ZERO);
    assert_eq!(rig.fire_on_time().scheduled, first.scheduled + to_micros(MINUTE));
}

#[test]
fn a_step_past_the_end_stops_a_rate() {
    let mut rig = Rig::new(Trigger::fixed_rate(MINUTE).end(at(NOW) + HOUR));
    rig.fire_on_time();
    assert_eq!(rig.step(to_micros(DAY)).pass(MINUTE).take(), Due::default());
    assert!(rig.cursor.has_ended());
}

#[test]
fn a_delay_counts_from_the_end_of_the_run_on_the_monotonic_clock() {
    let mut rig = Rig::new(Trigger::fixed_delay(MINUTE));
    for ago in [Duration::ZERO, SECOND] {
        rig.fire_on_time();
        assert_eq!(rig.pass(HOUR).deadline(), None);
        rig.end_run(ago);
        assert_eq!(rig.wait(), (MINUTE - ago, Timeline::Steady));
    }
}

#[test]
fn a_delay_waits_for_its_window() {
    for (run, wait) in [(HOUR, MINUTE), (HOUR * 8, HOUR * 16), (HOUR * 25, MINUTE)] {
        let mut rig = Rig::new(Trigger::fixed_delay(MINUTE).window("9-17".parse().unwrap()));
        rig.fire_on_time();
        rig.pass(run).end_run(Duration::ZERO);
        assert_eq!(rig.wait(), (wait, Timeline::Wall));
    }
}

#[test]
fn each_misfire_policy_keeps_its_slots() {
    let stalled = |misfire, late| {
        let mut rig = Rig::new(hourly()).misfire(misfire);
        let due = rig.pass(HOUR * 3 + late).take();
        assert_eq!(rig.wait().0, HOUR - late);
        summary(due)
    };
    assert_eq!(stalled(Misfire::RunOnce, MINUTE * 30), ("03:00:00".into(), 2));
    assert_eq!(stalled(Misfire::Skip, MINUTE), ("03:00:00".into(), 2));
    assert_eq!(stalled(Misfire::Skip, MINUTE + SECOND), (String::new(), 3));
    assert_eq!(stalled(Misfire::CatchUp, MINUTE), ("01:00:00, 02:00:00, 03:00:00".into(), 0));
}

#[test]
fn a_delay_goes_on_after_a_skipped_misfire() {
    let mut rig = Rig::new(Trigger::fixed_delay(MINUTE)).misfire(Misfire::Skip);
    assert_eq!(summary(rig.pass(HOUR).take()), (String::new(), 1));
    assert_eq!(rig.wait(), (MINUTE, Timeline::Steady));
}

/// These are far more slots than a search may visit, so only arithmetic gets the count right.
#[test]
fn a_stall_of_a_year_is_counted_exactly() {
    let seconds = 365 * 86_400;
    let berlin = |expression| Trigger::cron(cron(expression)).zone(zone("Europe/Berlin"));
    let no_christmas = Calendar::new().exclude_yearly(12, 25);
    for (trigger, slots) in [
        (berlin("* * * * * *"), seconds),
        (berlin("* 0-59 0-23 * * *"), seconds - 3600),
        (berlin("* * * * * *").calendar(no_christmas), seconds - 86_400),
        (Trigger::fixed_rate(SECOND / 1000), seconds * 1000 + 1),
    ] {
        let mut rig = Rig::new(trigger).misfire(Misfire::CatchUp);
        let due = rig.pass(DAY * 365).take();
        assert_eq!((due.dropped, due.earlier.len()), (slots - 100, 99));
        assert_eq!(due.latest.unwrap().scheduled, rig.now.wall);
    }
}

#[test]
fn a_custom_schedule_misfires_like_any_other() {
    let mut rig = Rig::new(Trigger::new(|context: &TriggerContext| {
        Some(context.last_scheduled_at().unwrap_or(context.now()) + HOUR)
    }));
    assert_eq!(summary(rig.pass(HOUR * 3).take()), ("03:00:00".into(), 2));
    rig.end_run(Duration::ZERO);
    assert_eq!(rig.wait(), (HOUR, Timeline::Wall));
}

#[test]
fn max_runs_counts_only_runs_that_start() {
    let mut rig = Rig::new(hourly().max_runs(2));
    rig.pass(DAY).take();
    assert!(!rig.cursor.run_started(&rig.trigger));
    rig.fire_on_time();
    rig.fire_on_time();
    assert!(rig.cursor.run_started(&rig.trigger));
    assert_eq!(rig.deadline(), None);
}

#[test]
fn resuming_passes_over_recurring_slots_only() {
    for (trigger, expected) in [
        (hourly(), (MINUTE * 40, Timeline::Wall)),
        (Trigger::fixed_rate(HOUR), (MINUTE * 40, Timeline::Steady)),
        (Trigger::after(HOUR), (Duration::ZERO, Timeline::Steady)),
    ] {
        let mut rig = Rig::new(trigger);
        rig.pass(DAY + MINUTE * 20).resume();
        assert_eq!(rig.wait(), expected);
        rig.fire_on_time();
    }
}

#[test]
fn a_custom_schedule_survives_a_long_pause() {
    let mut rig = Rig::new(Trigger::new(|it: &TriggerContext| Some(it.now() + SECOND)));
    rig.pass(DAY * 30).resume();
    assert_eq!(rig.wait().0, SECOND);
}

#[test]
fn jitter_is_the_same_in_every_release() {
    let slot = Rig::new(hourly().jitter(MINUTE)).fire_on_time();
    assert_eq!(slot.due - slot.scheduled, 11_592_000);
}

#[test]
fn jitter_spreads_over_its_range_and_loses_no_slot() {
    for most in [MINUTE, HOUR * 5] {
        let mut rig = Rig::new(hourly().jitter(most));
        let mut quarters = [0; 4];
        for hour in 1..=400 {
            let slot = rig.fire_on_time();
            assert_eq!(to_instant(slot.scheduled), at(NOW) + HOUR * hour);
            let delay = slot.due - slot.scheduled;
            assert!((0..=to_micros(most)).contains(&delay));
            quarters[(delay * 4 / (to_micros(most) + 1)) as usize] += 1;
        }
        assert!(quarters.iter().all(|count| *count > 60), "{quarters:?}");
    }
}

/// Two real clocks are never read at quite the same moment.
#[test]
fn jitter_holds_still_when_the_clocks_drift_apart() {
    let mut rig = Rig::new(Trigger::fixed_rate(HOUR).jitter(MINUTE));
    for _ in 0..20 {
        let deadline = rig.deadline();
        assert_eq!(rig.step(1).deadline(), deadline);
        assert!(rig.pass(rig.wait().0).step(1).take().latest.is_some());
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_stall_is_counted_as_stepping_would_count_it(
        case in cases(),
        stall in 0..300_000_u32,
        jitter in select(vec![Duration::ZERO, Duration::ZERO, MINUTE * 4, HOUR * 2]),
        kept in prop_oneof![Just(1), 2..200_u32],
    ) {
        let Some(rig) = Rig::starting(case.trigger().jitter(jitter), case.now) else { return Ok(()) };
        check_stall(rig, SECOND * stall, kept)?;
    }

    #[test]
    fn a_stall_of_seconds_is_counted_as_stepping_would_count_it(
        (tz, start) in near_a_clock_change(),
        expression in select(&["*/20 * * * * *", "5,50 0-59/3 0-3,23 * * *", "7-9 */9 2 * * *"][..]),
        stall in 0..20_000_u32,
        kept in 1..200_u32,
    ) {
        let calendar = Calendar::new().exclude_cron(cron("0-7 */6 * * * *"));
        let trigger = Trigger::cron(cron(expression)).zone(zone(tz.name()));
        let trigger = if kept % 2 == 0 { trigger.calendar(calendar) } else { trigger };
        check_stall(Rig::starting(trigger, start).unwrap(), SECOND * stall, kept)?;
    }
}

fn check_stall(mut rig: Rig, stall: Duration, kept: u32) -> Result<(), TestCaseError> {
    let mut stepper = rig.clone();
    let mut resumed = rig.clone();
    rig.policy = Policy { misfire: Misfire::CatchUp, max_catch_up: kept, ..rig.policy };
    rig.pass(stall);

    let mut passed = Vec::new();
    while stepper.next().is_some_and(|slot| slot.due <= rig.now.wall) {
        passed.push(stepper.pass(stepper.wait().0).take().latest.unwrap());
    }
    let (mut slots, mut dropped) = (Vec::new(), 0);
    while rig.next().is_some_and(|slot| slot.due <= rig.now.wall) {
        let due = rig.take();
        prop_assert!(due.earlier.len() < kept as usize);
        slots.extend(due.earlier.into_iter().chain(due.latest));
        dropped += due.dropped as usize;
    }
    prop_assert_eq!(dropped + slots.len(), passed.len());
    prop_assert_eq!(&slots[..], &passed[dropped..]);
    prop_assert!(slots.len() >= passed.len().min(kept as usize));
    prop_assert_eq!(rig.next(), stepper.next());

    if resumed.next().is_some_and(|slot| slot.due < rig.now.wall) {
        let mut stepper = resumed.clone();
        while stepper.next().is_some_and(|slot| slot.scheduled < rig.now.wall) {
            stepper.pass(stepper.wait().0).take();
        }
        // A search that the calendars defeat ends the trigger, as it does for the stepper.
        _ = resumed.cursor.resume(&situation(&resumed.trigger, rig.now));
        prop_assert_eq!(resumed.pass(stall).next(), stepper.next());
    }
    Ok(())
}
