//! Instants and lengths of time, for people.

use scheduler_runtime::Zone;
use scheduler_runtime::chrono::{DateTime, FixedOffset, Utc};

/// Shows instants in one zone, and by their distance from one moment.
#[derive(Clone, Copy)]
pub struct Clock {
    pub zone: Zone,
    pub now: DateTime<Utc>,
}

impl Clock {
    pub fn absolute(self, at: DateTime<Utc>) -> String {
        local(self.zone.local_time(at))
    }

    /// `in 3h 20m`, `5s ago`.
    pub fn relative(self, at: DateTime<Utc>) -> String {
        let distance = whole((at - self.now).num_seconds().unsigned_abs());
        if at > self.now { format!("in {distance}") } else { format!("{distance} ago") }
    }

    pub fn both(self, at: DateTime<Utc>) -> String {
        format!("{} ({})", self.absolute(at), self.relative(at))
    }
}

pub fn local(at: DateTime<FixedOffset>) -> String {
    at.format("%Y-%m-%d %H:%M:%S %:z").to_string()
}

pub fn length(millis: f64) -> String {
    match millis {
        ..999.5 => format!("{millis:.0}ms"),
        ..59_950.0 => format!("{:.1}s", millis / 1000.0),
        _ => whole((millis / 1000.0).round() as u64),
    }
}

/// In the largest unit that fits, and the one below it.
fn whole(seconds: u64) -> String {
    let (days, hours, minutes) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
    match seconds {
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{minutes}m {}s", seconds % 60),
        3600..86_400 => format!("{hours}h {minutes}m"),
        _ => format!("{days}d {hours}h"),
    }
}
