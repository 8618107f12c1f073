//! Time zones. Everything is derived from one question, the offset at an instant, and from one
//! fact about the IANA data: since 1970, a zone's clock changes are more than two days apart.

mod iana;
mod parse;
mod table;

use std::fmt;
use std::num::NonZeroU16;

use chrono::{DateTime, FixedOffset, Local, Offset, TimeZone, Utc};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use self::table::OffsetSpan;
use crate::time::DAY_SECONDS;

/// The greatest fixed offset, which is the same as Java's.
const MAX_OFFSET_MINUTES: i16 = 18 * 60;

/// A time zone: an IANA name such as `Europe/Berlin` in any letter case, a fixed offset such as
/// `+05:30` or `GMT+8`, `UTC` (the default), or `local` for the machine's own.
///
/// An offset with `+` is ahead of UTC, as in Java and ISO 8601. IANA's own `Etc/GMT+8` has the
/// opposite sign.
///
/// ```
/// # use scheduler_core::Zone;
/// let zone: Zone = "america/new york".parse()?;
/// assert_eq!(zone.to_string(), "America/New_York");
/// assert_eq!("GMT+8".parse::<Zone>()?.to_string(), "+08:00");
/// # Ok::<(), scheduler_core::ParseError>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Zone(NonZeroU16);

/// What a [`Zone`] stands for. Every trigger has room for a zone, so this is packed in two bytes.
#[derive(Clone, Copy)]
enum Rules {
    Utc,
    Local,
    /// Minutes ahead of UTC, and never zero.
    Fixed(i16),
    /// A position in the IANA database.
    Named(u16),
}

/// The packed form of each kind of `Rules`. Fixed offsets lie on both sides of `ZERO_OFFSET`.
const UTC: u16 = 1;
const LOCAL: u16 = 2;
const ZERO_OFFSET: i16 = 3 + MAX_OFFSET_MINUTES;
const FIRST_NAMED: u16 = (ZERO_OFFSET + MAX_OFFSET_MINUTES) as u16 + 1;

/// Where an instant lies in its local day. All in seconds.
pub(crate) struct LocalDay {
    /// Counted from 1970-01-01.
    pub day: i64,
    pub second: u32,
    /// The first instant at which the day has ended or the clock has changed.
    pub end: i64,
}

impl Zone {
    /// Coordinated Universal Time.
    pub const UTC: Self = Self::of(Rules::Utc);

    /// The zone that the machine is set to.
    pub const LOCAL: Self = Self::of(Rules::Local);

    /// The release of the IANA time zone database that is compiled in, such as `2026f`. Named zones
    /// follow it, and [`LOCAL`](Self::LOCAL) follows the machine's own rules.
    pub fn rules_version() -> &'static str {
        iana::version()
    }

    /// What a clock in this zone shows at `instant`.
    pub fn local_time(self, instant: DateTime<Utc>) -> DateTime<FixedOffset> {
        let offset = FixedOffset::east_opt(self.offset_at(instant.timestamp()) as i32);
        instant.with_timezone(&offset.unwrap_or(Utc.fix()))
    }

    const fn of(rules: Rules) -> Self {
        let packed = match rules {
            Rules::Utc => UTC,
            Rules::Local => LOCAL,
            Rules::Fixed(minutes) => (ZERO_OFFSET + minutes) as u16,
            Rules::Named(position) => FIRST_NAMED + position,
        };
        Self(NonZeroU16::MIN.saturating_add(packed - 1))
    }

    #[inline]
    fn rules(self) -> Rules {
        match self.0.get() {
            packed @ FIRST_NAMED.. => Rules::Named(packed - FIRST_NAMED),
            UTC => Rules::Utc,
            LOCAL => Rules::Local,
            packed => Rules::Fixed(packed as i16 - ZERO_OFFSET),
        }
    }

    /// Seconds ahead of UTC at a Unix time.
    pub(crate) fn offset_at(self, instant: i64) -> i64 {
        match self.rules() {
            Rules::Utc => 0,
            Rules::Fixed(minutes) => i64::from(minutes) * 60,
            Rules::Named(position) => iana::table(position).offset_at(instant),
            Rules::Local => DateTime::from_timestamp(instant, 0).map_or(0, |at| {
                Local.offset_from_utc_datetime(&at.naive_utc()).local_minus_utc().into()
            }),
        }
    }

    /// The span of constant offset that holds `instant`. Outside a transition table, the result may
    /// be only part of that span.
    #[inline]
    pub(crate) fn span_at(self, instant: i64) -> OffsetSpan {
        let endless = |offset| {
            Some(OffsetSpan {
                start: i64::MIN / 2,
                end: i64::MAX / 2,
                offset,
                offset_before: offset,
            })
        };
        let known = match self.rules() {
            Rules::Utc => endless(0),
            Rules::Fixed(minutes) => endless(i64::from(minutes) * 60),
            Rules::Named(position) => iana::table(position).look_up(instant),
            Rules::Local => None,
        };
        known.unwrap_or_else(|| table::probe(instant, |instant| self.offset_at(instant)))
    }

    /// The first instant at which the clock shows `local` or later: the first pass of a repeated
    /// hour, or the end of a gap.
    pub(crate) fn first_instant(self, local: i64) -> i64 {
        let mut span = self.span_at(local - DAY_SECONDS);
        if local - span.offset >= span.end {
            span = self.span_at(span.end);
        }
        span.start.max(local - span.offset)
    }

    pub(crate) fn day_at(self, instant: i64) -> LocalDay {
        let OffsetSpan { offset, end, .. } = self.span_at(instant);
        let second = (instant + offset).rem_euclid(DAY_SECONDS);
        let day = (instant + offset).div_euclid(DAY_SECONDS);
        LocalDay { day, second: second as u32, end: end.min(instant + DAY_SECONDS - second) }
    }
}

impl Default for Zone {
    fn default() -> Self {
        Self::UTC
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rules() {
            Rules::Utc => f.pad("UTC"),
            Rules::Local => f.pad("local"),
            Rules::Fixed(_) => f.pad(&self.local_time(DateTime::UNIX_EPOCH).offset().to_string()),
            Rules::Named(position) => f.pad(iana::name(position)),
        }
    }
}

impl fmt::Debug for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Zone({self})")
    }
}

impl Serialize for Zone {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Zone {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
