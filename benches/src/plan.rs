//! The jobs of a workload, in terms that every engine can register.

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::{DateTime, Datelike, TimeDelta, Timelike, Utc};

use crate::body::{Action, Body};
use crate::clock::{self, Micros, SECOND};
use crate::workload::Workload;

pub const EVERY_SECOND: &str = "* * * * * *";

pub const ZONES: [&str; 20] = [
    "Africa/Cairo",
    "Africa/Lagos",
    "America/Chicago",
    "America/Los_Angeles",
    "America/Mexico_City",
    "America/New_York",
    "America/Santiago",
    "America/Sao_Paulo",
    "America/St_Johns",
    "Asia/Dubai",
    "Asia/Kathmandu",
    "Asia/Kolkata",
    "Asia/Shanghai",
    "Asia/Tokyo",
    "Australia/Sydney",
    "Europe/Berlin",
    "Europe/London",
    "Europe/Moscow",
    "Pacific/Auckland",
    "Pacific/Honolulu",
];

const EXPRESSIONS: usize = 10_000;

/// The limit on each attempt, in a plan that [has settings](Plan::has_settings).
pub const TIMEOUT: Duration = Duration::from_secs(60);
/// How many more attempts may follow the first, in such a plan.
pub const RETRIES: u32 = 3;

pub struct Plan {
    pub jobs: u32,
    pub schedules: Schedules,
    workload: Workload,
}

pub enum Schedules {
    /// One expression in UTC, parsed once.
    Shared(String),
    /// One expression in UTC, parsed for each job.
    Own(String),
    /// Expressions that are each parsed once; [`varied_choice`] deals them out.
    Varied(Vec<String>),
    Rate(Rate),
}

#[derive(Clone, Copy)]
pub struct Rate {
    pub period: Duration,
    /// Seconds before the first firings.
    wait: i64,
    jobs: u32,
}

impl Plan {
    pub fn new(workload: Workload, jobs: u32) -> Self {
        use Workload::*;
        let now = Utc::now();
        let not_due = format!("0 30 {} * * *", (now.hour() + 12) % 24);
        let schedules = match workload {
            Burst | Suspend | Settings | Blocking | Host => Schedules::Shared(EVERY_SECOND.into()),
            Varied => Schedules::Varied(varied_expressions(now)),
            Rate => Schedules::Rate(self::Rate { period: Duration::from_secs(1), wait: 0, jobs }),
            ParkedRate => {
                Schedules::Rate(self::Rate { period: Duration::from_secs(3600), wait: 3600, jobs })
            }
            ParkedParsed => Schedules::Own(not_due),
            ParkedCloned | Manage | Idle | NextUtc | NextZone => Schedules::Shared(not_due),
        };
        Self { jobs, schedules, workload }
    }

    pub fn body(&self, index: u32) -> Body {
        let action = match self.workload {
            Workload::Suspend => Action::Suspend,
            Workload::Blocking if index == self.jobs / 2 => Action::Block,
            _ => Action::Finish,
        };
        Body { index, action }
    }

    pub fn bodies(&self) -> impl Iterator<Item = Body> {
        (0..self.jobs).map(|index| self.body(index))
    }

    /// Whether each job has a number as its data, a [`TIMEOUT`] and [`RETRIES`].
    pub fn has_settings(&self) -> bool {
        self.workload == Workload::Settings
    }

    /// How many jobs record their firings.
    pub fn recording_jobs(&self) -> u32 {
        self.jobs - u32::from(self.workload == Workload::Blocking)
    }
}

impl Rate {
    /// The wait for a job's first firing, which spreads the jobs evenly over the second.
    pub fn initial_delay(self, index: u32) -> Duration {
        let phase = Micros::from(index) * SECOND / Micros::from(self.jobs);
        clock::duration(self.wait * SECOND + (phase - clock::now()).rem_euclid(SECOND))
    }
}

pub fn id(index: u32) -> String {
    format!("job-{index}")
}

/// The positions of a job's expression and zone. Neighbours share neither, and the first 200,000
/// jobs all have different pairs.
pub fn varied_choice(index: u32) -> (usize, usize) {
    let index = index as usize;
    (index % EXPRESSIONS, (index + index / EXPRESSIONS) % ZONES.len())
}

/// Different expressions that all match every second around `now`, in any zone.
fn varied_expressions(now: DateTime<Utc>) -> Vec<String> {
    // Names, because dialects number the weekdays differently.
    const WEEKDAYS: [&str; 7] = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"];
    let near = [-1, 0, 1, 2].map(|days| now + TimeDelta::days(days));
    let mut random = fastrand::Rng::with_seed(1);
    let mut list =
        |all: std::ops::RangeInclusive<u32>, needed: [u32; 4], name: fn(u32) -> String| {
            let chosen = all.filter(|value| needed.contains(value) || random.u8(..3) == 0);
            chosen.map(name).collect::<Vec<_>>().join(",")
        };
    let mut expressions = BTreeSet::new();
    while expressions.len() < EXPRESSIONS {
        let days = list(1..=31, near.map(|day| day.day()), |day| day.to_string());
        let months = list(1..=12, near.map(|day| day.month()), |month| month.to_string());
        let weekdays = near.map(|day| day.weekday().num_days_from_monday());
        let weekdays = list(0..=6, weekdays, |day| WEEKDAYS[day as usize].into());
        expressions.insert(format!("* * * {days} {months} {weekdays}"));
    }
    expressions.into_iter().collect()
}
