//! Conversion from the `cron` crate's schedules, by the values that each field holds.

use std::sync::Arc;

use ::cron::{Schedule, TimeUnitSpec};

use super::dates::{Dates, MonthDays, Weekdays, Years};
use super::field::{Field, Token};
use super::pattern::Pattern;
use super::times::Times;
use super::{Cron, Dialect, Expression};

impl From<&Schedule> for Cron {
    fn from(schedule: &Schedule) -> Self {
        let minute = clock_field(schedule, 1, Field::Minute, schedule.minutes());
        let hour = clock_field(schedule, 2, Field::Hour, schedule.hours());
        let mut weekdays = Weekdays::default();
        schedule
            .days_of_week()
            .iter()
            .for_each(|number| weekdays.insert(Dialect::Quartz.weekday_of(number)));
        let years = (!schedule.years().is_all()).then(|| {
            let mut years = Box::<Years>::default();
            schedule.years().iter().for_each(|year| years.insert(year));
            years
        });
        let pattern = Pattern {
            times: Times {
                seconds: set(schedule.seconds()),
                minutes: set(schedule.minutes()),
                hours: set(schedule.hours()),
            },
            dates: Dates {
                month_days: MonthDays {
                    plain: set(schedule.days_of_month()) as u32,
                    ..MonthDays::default()
                },
                weekdays,
                either: false,
                months: set(schedule.months()) as u16,
                years,
            },
            is_wildcard: minute.starts_with('*') || hour.starts_with('*'),
        };
        let fields = [
            text(schedule.seconds()),
            minute,
            hour,
            text(schedule.days_of_month()),
            text(schedule.months()),
            text(schedule.days_of_week()),
            text(schedule.years()),
        ];
        let expression =
            Expression { pattern, dialect: Dialect::Quartz, text: fields.join(" ").into() };
        Self { expression: Arc::new(expression), zone: None }
    }
}

impl From<Schedule> for Cron {
    fn from(schedule: Schedule) -> Self {
        Self::from(&schedule)
    }
}

/// The minute and hour keep their spelling, since a leading `*` decides what a clock change does.
fn clock_field(
    schedule: &Schedule,
    position: usize,
    field: Field,
    values: &impl TimeUnitSpec,
) -> String {
    let source = schedule.source().split_whitespace().nth(position);
    source
        .filter(|text| field.set(Token { text, start: 0 }) == Ok(set(values)))
        .map_or_else(|| text(values), str::to_owned)
}

fn set(values: &impl TimeUnitSpec) -> u64 {
    values.iter().fold(0, |set, value| set | 1 << value)
}

fn text(values: &impl TimeUnitSpec) -> String {
    if values.is_all() {
        return "*".to_owned();
    }
    let values: Vec<_> = values.iter().collect();
    let runs = values.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}
