//! Generated triggers against a model that reads the wall clock minute by minute.

use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike, Weekday};
use chrono_tz::Tz;
use proptest::collection::vec;
use proptest::option::{of, weighted};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use scheduler_core::{Calendar, Days, Trigger, Window};

use crate::support::*;

/// The minutes of the day at which a window opens and closes.
type Ends = (u32, u32);

fn ends() -> impl Strategy<Value = Ends> {
    let minute = || prop_oneof![Just(0), (0..16_u32).prop_map(|n| n * 15), 0..1440_u32];
    (minute(), minute())
}

fn window((opens, closes): Ends) -> Window {
    let time = |minute: u32| NaiveTime::MIN + MINUTE * minute;
    Window::new(time(opens), time(closes))
}

fn length((opens, closes): Ends) -> u32 {
    (closes + 1439 - opens) % 1440 + 1
}

fn days(most: usize) -> impl Strategy<Value = Days> {
    let week: Vec<_> = (0..7).map(|day| Weekday::try_from(day).unwrap()).collect();
    subsequence(week, 1..=most).prop_map(Days::from_iter)
}

/// Dates are counted in days from the case's `now`.
#[derive(Clone, Debug)]
enum Exclusion {
    Date(u32),
    Yearly(u32),
    Days(Days),
    Hours(Ends),
    /// The first minutes of one hour, and of every sixth after it.
    Pattern(u32, u32),
}

#[derive(Clone, Debug)]
pub struct Case {
    tz: Tz,
    pub now: Instant,
    /// A period in minutes, unless there is a cron expression.
    period: u32,
    cron: Option<&'static str>,
    window: Option<Ends>,
    days: Option<Days>,
    start: Option<u32>,
    end: Option<u32>,
    exclusions: Vec<Exclusion>,
}

pub fn cases() -> impl Strategy<Value = Case> {
    let exclusion = prop_oneof![
        (0..3_u32).prop_map(Exclusion::Date),
        (0..3_u32).prop_map(Exclusion::Yearly),
        days(2).prop_map(Exclusion::Days),
        ends().prop_filter("partial", |it| length(*it) < 600).prop_map(Exclusion::Hours),
        (0..40_u32, 0..6_u32).prop_map(|(minute, hour)| Exclusion::Pattern(minute, hour)),
    ];
    let crons = ["*/7 * * * *", "0-59/10 0-3,23 * * *", "30 2 * * *", "*/15 1,2 * * SAT,SUN"];
    (
        near_a_clock_change(),
        prop_oneof![3 => 5..90_u32, 1 => 90..3000_u32],
        weighted(0.3, select(crons.to_vec())),
        (weighted(0.7, ends()), weighted(0.3, days(7))),
        (of(0..600_u32), of(600..6000_u32)),
        vec(exclusion, 0..3),
    )
        .prop_map(|((tz, now), period, cron, hours, (start, end), exclusions)| {
            let (window, days) = if cron.is_some() { (None, None) } else { hours };
            Case { tz, now, period, cron, window, days, start, end, exclusions }
        })
}

impl Case {
    fn date(&self, later: u32) -> NaiveDate {
        (self.now + DAY * later).date_naive()
    }

    fn minute(&self, later: u32) -> Instant {
        self.now + MINUTE * later
    }

    pub fn trigger(&self) -> Trigger {
        let rate = Trigger::fixed_rate(MINUTE * self.period);
        let mut trigger =
            self.cron.map(cron).map_or(rate, Trigger::cron).zone(zone(self.tz.name()));
        trigger = self.window.map(window).into_iter().fold(trigger, Trigger::window);
        trigger = self.days.into_iter().fold(trigger, Trigger::days);
        trigger = self.start.map(|it| self.minute(it)).into_iter().fold(trigger, Trigger::start);
        trigger = self.end.map(|it| self.minute(it)).into_iter().fold(trigger, Trigger::end);
        let calendars = self.exclusions.iter().map(|exclusion| match *exclusion {
            Exclusion::Date(n) => Calendar::new().exclude_dates([self.date(n)]),
            Exclusion::Yearly(n) => {
                Calendar::new().exclude_yearly(self.date(n).month(), self.date(n).day())
            }
            Exclusion::Days(days) => Calendar::new().exclude_days(days),
            Exclusion::Hours(ends) => Calendar::new().exclude_hours(window(ends)),
            Exclusion::Pattern(minute, hour) => {
                Calendar::new().exclude_cron(cron(&format!("0-{minute} {hour}/6 * * *")))
            }
        });
        calendars.fold(trigger, Trigger::calendar)
    }

    fn is_excluded(&self, time: NaiveDateTime) -> bool {
        self.exclusions.iter().any(|exclusion| match *exclusion {
            Exclusion::Date(n) | Exclusion::Yearly(n) => time.date() == self.date(n),
            Exclusion::Days(days) => days.contains(time.weekday()),
            Exclusion::Hours(ends) => {
                (time.hour() * 60 + time.minute() + 1440 - ends.0) % 1440 <= length(ends)
            }
            Exclusion::Pattern(minute, hour) => time.minute() <= minute && time.hour() % 6 == hour,
        })
    }

    /// Walks the minutes, opening and closing the window as the clock first passes its ends.
    fn windowed(&self, first: Instant, last: Instant) -> Vec<Instant> {
        let ends = self.window.unwrap_or((0, 0));
        let mut slots = Vec::new();
        let mut instant = first - DAY * 2;
        let mut reached = wall(instant, self.tz);
        // The open window's date, and the last minute inside it.
        let mut open: Option<(NaiveDate, NaiveDateTime)> = None;
        let mut next = first;
        let mut earliest_date = NaiveDate::MIN;
        while instant < last {
            instant += MINUTE;
            let shown = wall(instant, self.tz);
            if open.is_some_and(|(_, closes)| shown > closes || reached >= closes) {
                open = None;
            }
            while reached < shown {
                reached += MINUTE;
                if reached.hour() * 60 + reached.minute() == ends.0 {
                    let is_day = self.days.is_none_or(|days| days.contains(reached.weekday()));
                    let closes = match length(ends) {
                        1440 => reached + DAY - SECOND,
                        minutes => reached + MINUTE * minutes,
                    };
                    open = (is_day && reached.date() >= earliest_date)
                        .then_some((reached.date(), closes));
                    next = instant.max(first);
                }
            }
            if let Some((date, _)) = open.filter(|_| instant == next) {
                slots.push(instant);
                next = instant + MINUTE * self.period;
                earliest_date = date + TimeDelta::days(self.period.div_ceil(1440).into());
            }
        }
        slots
    }

    fn slots_until(&self, last: Instant) -> Vec<Instant> {
        let first = self.minute(self.start.unwrap_or(0));
        let last = self.end.map_or(last, |end| last.min(self.minute(end)));
        let candidates: Vec<_> = if let Some(expression) = self.cron {
            let cron = cron(expression).in_zone(zone(self.tz.name()));
            let after = if self.start.is_some() { first - SECOND } else { first };
            firings(&cron, after).take_while(|it| *it <= last).collect()
        } else if self.window.is_some() || self.days.is_some() {
            self.windowed(first, last)
        } else {
            (0..).map(|n| first + MINUTE * self.period * n).take_while(|it| *it <= last).collect()
        };
        candidates.into_iter().filter(|it| !self.is_excluded(wall(*it, self.tz))).collect()
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn previews_match_the_model(case in cases()) {
        let last = case.now + DAY * 3;
        let expected = case.slots_until(last);
        // Asking for one more is an error when the calendars exclude all the rest.
        let preview = |count| case.trigger().preview(case.now, count);
        let mut found =
            preview(expected.len() + 1).or_else(|_| preview(expected.len())).unwrap_or_default();
        found.retain(|slot| *slot <= last);
        prop_assert_eq!(found, expected);
    }
}
