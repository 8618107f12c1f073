//! Generated expressions against a model that tries every day or minute. A field is generated
//! together with its meaning, so the model shares no parser with the crate.

use std::hash::{BuildHasher, RandomState};

use chrono::{Datelike, NaiveDate, NaiveDateTime, TimeDelta, Timelike};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use scheduler_core::Cron;
use scheduler_core::Dialect::{self, Quartz, Spring, Unix};

use crate::support::*;

/// Text, and the values that it stands for.
type Part<T> = (String, Vec<T>);

/// One item of a field whose values run from `least` to `most`. `*` starts at `star`, and a range
/// that passes `most` goes on at `restart`.
fn item(least: u32, most: u32, star: u32, restart: u32) -> BoxedStrategy<Part<u32>> {
    let parts = (0..7, least..=most, least..=most, prop_oneof![1..5_usize, 1..70_usize]);
    parts
        .prop_map(move |(form, a, b, n)| {
            let (text, first, last, step) = match form {
                0 => (format!("{a}"), a, a, 1),
                1 => (format!("{a}-{b}"), a, b, 1),
                2 => (format!("{a}-{b}/{n}"), a, b, n),
                3 => (format!("{a}/{n}"), a, most, n),
                4 => (format!("*/{n}"), star, most, n),
                5 => (format!("/{n}"), star, most, n),
                _ => ("*".to_owned(), star, most, 1),
            };
            let values: Vec<_> = if first <= last {
                (first..=last).collect()
            } else {
                (first..=most).chain(restart..=last).collect()
            };
            (text, values.into_iter().step_by(step).collect())
        })
        .boxed()
}

fn list<T: Clone + std::fmt::Debug>(
    item: impl Strategy<Value = Part<T>>,
) -> impl Strategy<Value = Part<T>> {
    vec(item, 1..3).prop_map(|items| {
        let (texts, values): (Vec<_>, Vec<_>) = items.into_iter().unzip();
        (texts.join(","), values.concat())
    })
}

fn plain(least: u32, most: u32) -> impl Strategy<Value = Part<u32>> {
    list(item(least, most, least, least))
}

/// Weekdays count from Sunday, 0.
#[derive(Clone, Copy, Debug)]
enum Day {
    Any,
    Number(u32),
    BeforeLast(u32),
    Nearest(u32),
    NearestBeforeLast(u32),
    Weekday(u32),
    LastWeekday(u32),
    NthWeekday(u32, u32),
}

impl Day {
    fn matches(self, date: NaiveDate) -> bool {
        let (day, length) = (date.day(), u32::from(date.num_days_in_month()));
        let weekday = date.weekday().num_days_from_sunday();
        let is_nearest = |target: u32| {
            let is_workday = |day: &u32| date.with_day(*day).unwrap().weekday() as u32 <= 4;
            day.abs_diff(target) <= 2
                && (1..=length).contains(&target)
                && (1..=length).filter(is_workday).min_by_key(|it| it.abs_diff(target)) == Some(day)
        };
        match self {
            Self::Any => true,
            Self::Number(n) => day == n,
            Self::BeforeLast(n) => day + n == length,
            Self::Nearest(n) => is_nearest(n),
            Self::NearestBeforeLast(n) => is_nearest(length.saturating_sub(n)),
            Self::Weekday(d) => weekday == d,
            Self::LastWeekday(d) => weekday == d && day + 7 > length,
            Self::NthWeekday(d, n) => weekday == d && day.div_ceil(7) == n,
        }
    }
}

fn day_field(item: impl Strategy<Value = Part<Day>>) -> impl Strategy<Value = Part<Day>> {
    let open = select(&["*", "?"][..]).prop_map(|text| (text.to_owned(), vec![Day::Any]));
    prop_oneof![1 => open, 2 => list(item)]
}

fn month_days() -> impl Strategy<Value = Part<Day>> {
    day_field(prop_oneof![
        item(1, 31, 1, 1)
            .prop_map(|(text, days)| (text, days.into_iter().map(Day::Number).collect())),
        Just(("L".to_owned(), vec![Day::BeforeLast(0)])),
        Just(("lw".to_owned(), vec![Day::NearestBeforeLast(0)])),
        (1..=30_u32).prop_map(|n| (format!("L-{n}"), vec![Day::BeforeLast(n)])),
        (1..=31_u32).prop_map(|n| (format!("{n}W"), vec![Day::Nearest(n)])),
        (1..=30_u32).prop_map(|n| (format!("L-{n}W"), vec![Day::NearestBeforeLast(n)])),
    ])
}

fn weekdays(dialect: Dialect) -> impl Strategy<Value = Part<Day>> {
    let least = u32::from(dialect == Quartz);
    let day = move |number: u32| (number - least) % 7;
    let name = |day: u32| ["SUN", "mon", "Tue", "WED", "thu", "FRI", "sAT"][day as usize];
    day_field(prop_oneof![
        3 => item(least, 7, u32::from(dialect != Unix), 1).prop_map(move |(text, numbers)| {
            (text, numbers.into_iter().map(day).map(Day::Weekday).collect())
        }),
        1 => (0..7_u32, 1..7_u32, 1..4_usize).prop_map(move |(first, more, n)| {
            let days = (first..=first + more).step_by(n).map(|day| Day::Weekday(day % 7));
            (format!("{}-{}/{n}", name(first), name((first + more) % 7)), days.collect())
        }),
        1 => (least..=7).prop_map(move |d| (format!("{d}L"), vec![Day::LastWeekday(day(d))])),
        1 => (least..=7, 1..=5_u32)
            .prop_map(move |(d, n)| (format!("{d}#{n}"), vec![Day::NthWeekday(day(d), n)])),
    ])
}

fn years() -> impl Strategy<Value = Part<u32>> {
    list(prop_oneof![
        (2090..2105_u32, 0..9_u32)
            .prop_map(|(a, more)| { (format!("{a}-{}", a + more), (a..=a + more).collect()) }),
        (1970..2105_u32, 1..5_usize)
            .prop_map(|(a, n)| (format!("{a}/{n}"), (a..=2199).step_by(n).collect())),
        (1..5_usize).prop_map(|n| (format!("*/{n}"), (1970..=2199).step_by(n).collect())),
    ])
}

#[derive(Clone, Debug)]
struct Dates {
    dialect: Dialect,
    days: Part<Day>,
    months: Part<u32>,
    weekdays: Part<Day>,
    years: Option<Part<u32>>,
}

fn dates() -> impl Strategy<Value = Dates> {
    select(&[Unix, Spring, Quartz][..]).prop_flat_map(|dialect| {
        (month_days(), plain(1, 12), weekdays(dialect), proptest::option::of(years())).prop_map(
            move |(days, months, weekdays, years)| {
                let years = years.filter(|_| dialect == Quartz);
                Dates { dialect, days, months, weekdays, years }
            },
        )
    })
}

impl Dates {
    fn at_noon(&self) -> Cron {
        let Self { dialect, days, months, weekdays, years } = self;
        let seconds = if *dialect == Unix { "" } else { "0" };
        let years = years.as_ref().map_or("", |years| &years.0);
        let text = format!("{seconds} 0 12\t{} {}  {} {years}", days.0, months.0, weekdays.0);
        Cron::parse_as(*dialect, &text).unwrap()
    }

    fn matches(&self, date: NaiveDate) -> bool {
        let fields = [&self.days, &self.weekdays];
        let hit = |field: &Part<Day>| field.1.iter().any(|day| day.matches(date));
        let either = self.dialect == Unix && fields.iter().all(|it| !it.0.starts_with(['*', '?']));
        self.months.1.contains(&date.month())
            && self.years.as_ref().is_none_or(|years| years.1.contains(&date.year_ce().1))
            && if either { fields.into_iter().any(hit) } else { fields.into_iter().all(hit) }
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn dates_match_the_model(dates in dates(), later in 0..3000_u32) {
        let start = at("2094-01-01T12:00:00Z") + DAY * later;
        let noons = (1..=1000).map(|days| start + DAY * days);
        let expected: Vec<_> = noons.filter(|noon| dates.matches(noon.date_naive())).collect();
        let cron = dates.at_noon();
        let found: Vec<_> =
            firings(&cron, start).take_while(|noon| *noon <= start + DAY * 1000).collect();
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn printing_and_serde_keep_the_meaning(dates in dates(), is_zoned: bool) {
        let original = dates.at_noon();
        let reread = cron(&original.to_string());
        prop_assert_eq!(&reread, &original);
        let hasher = RandomState::new();
        prop_assert_eq!(hasher.hash_one(&reread), hasher.hash_one(&original));

        let original = if is_zoned { original.in_zone(zone("Asia/Tokyo")) } else { original };
        let reread: Cron = serde_json::from_str(&serde_json::to_string(&original)?)?;
        prop_assert_eq!(reread.dialect(), dates.dialect);
        prop_assert_eq!(reread, original);
    }

    #[test]
    fn seconds_match_the_model((text, seconds) in plain(0, 59), millis in 0..60_000_i64) {
        let minute = at("2027-12-31T23:59:00Z");
        let after = minute + TimeDelta::milliseconds(millis);
        let every = (0..600).map(|second| minute + SECOND * second);
        let expected = every.filter(|it| *it > after && seconds.contains(&it.second())).take(8);
        let cron = cron(&format!("{text} * * * * *"));
        prop_assert!(firings(&cron, after).take(8).eq(expected));
    }

    #[test]
    fn clock_changes_match_the_model(
        (tz, start) in near_a_clock_change(),
        minutes in plain(0, 59),
        hours in prop_oneof![plain(0, 23), list((0..4_u32).prop_map(|h| (h.to_string(), vec![h])))],
        days in plain(1, 31),
    ) {
        let matches = |time: NaiveDateTime| {
            minutes.1.contains(&time.minute())
                && hours.1.contains(&time.hour())
                && days.1.contains(&time.day())
        };
        let keeps_rhythm = minutes.0.starts_with('*') || hours.0.starts_with('*');
        let end = start + HOUR * 54;
        let mut expected = Vec::new();
        let mut instant = start - HOUR * 8;
        let mut latest_shown = wall(instant, tz);
        while instant < end {
            instant += MINUTE;
            let shown = wall(instant, tz);
            // A pattern with fixed times fires when the clock first reaches or passes a match.
            let mut has_reached_a_match = false;
            while latest_shown < shown {
                latest_shown += MINUTE;
                has_reached_a_match |= matches(latest_shown);
            }
            if instant > start && if keeps_rhythm { matches(shown) } else { has_reached_a_match } {
                expected.push(instant);
            }
        }

        let text = format!("{} {} {} * *", minutes.0, hours.0, days.0);
        let cron = cron(&text).in_zone(zone(tz.name()));
        let found: Vec<_> = firings(&cron, start).take_while(|it| *it <= end).collect();
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn a_search_from_afar_agrees_with_one_from_nearby(
        (tz, start) in near_a_clock_change(),
        minute in select(&["0", "30", "*/20"][..]),
        hour in select(&[0, 1, 2, 3, 23][..]),
        days_before in 4..360_u32,
    ) {
        let date = wall(start, tz).format("%d %m");
        let cron = cron(&format!("{minute} {hour} {date} *")).in_zone(zone(tz.name()));
        let nearby = cron.next_after(start - HOUR * 30);
        prop_assert_eq!(cron.next_after(start - DAY * days_before), nearby);
    }
}
