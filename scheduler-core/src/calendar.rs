use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::{Datelike, NaiveDate};

use crate::cron::Cron;
use crate::days::Days;
use crate::time::{Micros, SECOND, date_of};
use crate::window::Window;
use crate::zone::Zone;

/// Times at which a trigger doesn't fire, read on the clock of the trigger's zone.
///
/// An excluded slot is passed over, not postponed. Calendars stack: a slot that any of a
/// trigger's calendars excludes is excluded. Cloning is cheap.
///
/// ```
/// # use scheduler_core::{Calendar, Days, Trigger};
/// let office = Calendar::new().exclude_days(Days::WEEKEND).exclude_yearly(12, 25);
/// let trigger = Trigger::cron("0 9 * * *".parse()?).calendar(office);
///
/// // From noon on Thursday 24 December, the next run is on Monday.
/// let next = trigger.preview("2026-12-24T12:00:00Z".parse()?, 1)?;
/// assert_eq!(next[0].to_rfc3339(), "2026-12-28T09:00:00+00:00");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Calendar(pub(crate) Arc<Exclusions>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Exclusions {
    pub dates: BTreeSet<NaiveDate>,
    pub yearly: BTreeSet<(u32, u32)>,
    pub days: Days,
    pub hours: Vec<Window>,
    pub patterns: Vec<Cron>,
}

impl Default for Exclusions {
    fn default() -> Self {
        Self {
            dates: BTreeSet::new(),
            yearly: BTreeSet::new(),
            days: Days::NONE,
            hours: Vec::new(),
            patterns: Vec::new(),
        }
    }
}

/// Whether an instant is excluded. The answer holds for every instant from it up to `until`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Verdict {
    Clear { until: Micros },
    Excluded { until: Micros },
}

impl Verdict {
    pub const ALWAYS_CLEAR: Self = Self::Clear { until: Micros::MAX };

    pub fn combine(self, other: Self) -> Self {
        match (self, other) {
            (Self::Clear { until: a }, Self::Clear { until: b }) => Self::Clear { until: a.min(b) },
            (Self::Excluded { until: a }, Self::Excluded { until: b }) => {
                Self::Excluded { until: a.max(b) }
            }
            (excluded @ Self::Excluded { .. }, _) | (_, excluded) => excluded,
        }
    }
}

impl Calendar {
    /// A calendar that excludes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Excludes these dates.
    #[must_use]
    pub fn exclude_dates(mut self, dates: impl IntoIterator<Item = NaiveDate>) -> Self {
        Arc::make_mut(&mut self.0).dates.extend(dates);
        self
    }

    /// Excludes a date in every year.
    #[must_use]
    pub fn exclude_yearly(mut self, month: u32, day: u32) -> Self {
        Arc::make_mut(&mut self.0).yearly.insert((month, day));
        self
    }

    /// Excludes these weekdays.
    #[must_use]
    pub fn exclude_days(mut self, days: Days) -> Self {
        Arc::make_mut(&mut self.0).days = self.0.days.union(days);
        self
    }

    /// Excludes these hours of every day, both ends included.
    #[must_use]
    pub fn exclude_hours(mut self, hours: Window) -> Self {
        Arc::make_mut(&mut self.0).hours.push(hours);
        self
    }

    /// Excludes every second that `pattern` matches, or every minute if it has five fields.
    #[must_use]
    pub fn exclude_cron(mut self, pattern: Cron) -> Self {
        Arc::make_mut(&mut self.0).patterns.push(pattern.into_exclusion());
        self
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        const LEAP_YEAR: i32 = 2000;
        match self
            .0
            .yearly
            .iter()
            .find(|(month, day)| NaiveDate::from_ymd_opt(LEAP_YEAR, *month, *day).is_none())
        {
            Some((month, day)) => {
                Err(format!("a calendar excludes day {day} of month {month}, which no year has"))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn verdict(&self, at: Micros, zone: Zone) -> Verdict {
        let Exclusions { dates, yearly, days, hours, patterns } = &*self.0;
        let local = zone.day_at(at.div_euclid(SECOND));
        let until = local.end * SECOND;
        let is_listed =
            |date: NaiveDate| dates.contains(&date) || yearly.contains(&(date.month(), date.day()));
        if days.contains_day(local.day) || date_of(local.day).is_some_and(is_listed) {
            return Verdict::Excluded { until };
        }
        let by_hours = hours.iter().map(|window| window.verdict(at, zone));
        let by_pattern = patterns.iter().map(|pattern| pattern.verdict(at, zone));
        by_hours.chain(by_pattern).fold(Verdict::Clear { until }, Verdict::combine)
    }
}
