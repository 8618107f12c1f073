//! Time zones. Everything is derived from one question, the offset at an instant, and from one
//! fact about the IANA data: since 1970, a zone's clock changes are more than two days apart.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, FixedOffset, Local, Offset, TimeZone, Utc};
use chrono_tz::{TZ_VARIANTS, Tz};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::ParseError;
use crate::text::{closest, quoted};
use crate::time::DAY_SECONDS;
use crate::zone_table::{self, Stretch};

/// A time zone: an IANA name such as `Europe/Berlin` in any letter case, `UTC` (the default), or
/// `local` for the machine's own.
///
/// ```
/// # use scheduler_core::Zone;
/// let zone: Zone = "america/new york".parse()?;
/// assert_eq!(zone.to_string(), "America/New_York");
/// # Ok::<(), scheduler_core::ParseError>(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Zone(Rules);

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
enum Rules {
    #[default]
    Utc,
    Named(Tz),
    Local,
}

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
    pub const UTC: Self = Self(Rules::Utc);

    /// The zone that the machine is set to.
    pub const LOCAL: Self = Self(Rules::Local);

    /// The release of the IANA time zone database that is compiled in, such as `2026f`. Named zones
    /// follow it, and [`LOCAL`](Self::LOCAL) follows the machine's own rules.
    pub fn rules_version() -> &'static str {
        chrono_tz::IANA_TZDB_VERSION
    }

    /// What a clock in this zone shows at `instant`.
    pub fn local_time(self, instant: DateTime<Utc>) -> DateTime<FixedOffset> {
        instant.with_timezone(&self.offset(instant))
    }

    fn offset(self, instant: DateTime<Utc>) -> FixedOffset {
        match self.0 {
            Rules::Utc => Utc.fix(),
            Rules::Named(tz) => tz.offset_from_utc_datetime(&instant.naive_utc()).fix(),
            Rules::Local => Local.offset_from_utc_datetime(&instant.naive_utc()),
        }
    }

    /// Seconds ahead of UTC at a Unix time.
    fn offset_at(self, instant: i64) -> i64 {
        DateTime::from_timestamp(instant, 0)
            .map_or(0, |at| self.offset(at).local_minus_utc().into())
    }

    /// Where no table reaches, the stretch may be cut short at either end.
    #[inline]
    pub(crate) fn stretch_at(self, instant: i64) -> Stretch {
        let known = match self.0 {
            Rules::Utc => Some(Stretch {
                start: i64::MIN / 2,
                end: i64::MAX / 2,
                offset: 0,
                offset_before: 0,
            }),
            Rules::Named(tz) => zone_table::look_up(tz, instant),
            Rules::Local => None,
        };
        known.unwrap_or_else(|| zone_table::probe(instant, |instant| self.offset_at(instant)))
    }

    /// The first instant at which the clock shows `local` or later: the first pass of a repeated
    /// hour, or the end of a gap.
    pub(crate) fn first_instant(self, local: i64) -> i64 {
        let mut stretch = self.stretch_at(local - DAY_SECONDS);
        if local - stretch.offset >= stretch.end {
            stretch = self.stretch_at(stretch.end);
        }
        stretch.start.max(local - stretch.offset)
    }

    pub(crate) fn day_at(self, instant: i64) -> LocalDay {
        let Stretch { offset, end, .. } = self.stretch_at(instant);
        let second = (instant + offset).rem_euclid(DAY_SECONDS);
        let day = (instant + offset).div_euclid(DAY_SECONDS);
        LocalDay { day, second: second as u32, end: end.min(instant + DAY_SECONDS - second) }
    }
}

impl FromStr for Zone {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let name = text.trim().replace(' ', "_");
        if name.eq_ignore_ascii_case("local") {
            return Ok(Self::LOCAL);
        }
        if name.eq_ignore_ascii_case("utc") || name.eq_ignore_ascii_case("z") {
            return Ok(Self::UTC);
        }
        if let Some(tz) = TZ_VARIANTS.iter().find(|tz| tz.name().eq_ignore_ascii_case(&name)) {
            let zone = Self(Rules::Named(*tz));
            zone_table::build(*tz, |instant| zone.offset_at(instant));
            return Ok(zone);
        }
        // The nearest name to `GMT+8` is `Etc/GMT+8`, which is 16 hours from what is meant.
        if let Some(offset) = name.find(['+', '-']).map(|sign| &name[sign + 1..])
            && offset.trim_start_matches('_').starts_with(|digit: char| digit.is_ascii_digit())
        {
            return Err(ParseError::new(format!(
                "unknown time zone {}; in place of an offset use an IANA name such as `Asia/Shanghai`, \
                 or a fixed one such as `Etc/GMT-8`, whose sign is reversed: it is 8 hours ahead of UTC",
                quoted(text)
            )));
        }
        let names = || TZ_VARIANTS.iter().map(|tz| tz.name());
        let city = names().find(|full| {
            full.rsplit('/').next().is_some_and(|city| city.eq_ignore_ascii_case(&name))
        });
        let advice =
            match city.or_else(|| closest(&name, names().filter(|full| full.contains('/')))) {
                Some(near) => format!("did you mean `{near}`?"),
                None => "use an IANA name such as `Europe/Berlin`, or `UTC`, or `local`".to_owned(),
            };
        Err(ParseError::new(format!("unknown time zone {}; {advice}", quoted(text))))
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self.0 {
            Rules::Utc => "UTC",
            Rules::Named(tz) => tz.name(),
            Rules::Local => "local",
        })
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
