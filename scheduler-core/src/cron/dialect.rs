use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::ParseError;
use crate::text::parse_keyword;

/// The syntax in which a cron expression is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Dialect {
    /// Five fields, minutes first. 0 and 7 are Sunday. When both day fields are restricted,
    /// either may match, unless one starts with `*`.
    Unix,
    /// Six fields, seconds first. 0 and 7 are Sunday. Both day fields must match.
    Spring,
    /// Six fields, seconds first, and an optional year. 1 is Sunday and 7 is Saturday. Both day
    /// fields must match. PowerJob and the `cron` crate write this dialect too.
    Quartz,
}

impl Dialect {
    /// The number that a weekday's name stands for. Weekdays count from Sunday, 0.
    pub(super) fn number_of(self, weekday: u32) -> u32 {
        match self {
            Self::Spring if weekday == 0 => 7,
            Self::Unix | Self::Spring => weekday,
            Self::Quartz => weekday + 1,
        }
    }

    pub(super) fn weekday_of(self, number: u32) -> u32 {
        if self == Self::Quartz { number - 1 } else { number % 7 }
    }
}

impl FromStr for Dialect {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        parse_keyword(
            "dialect",
            text,
            &[("unix", Self::Unix), ("spring", Self::Spring), ("quartz", Self::Quartz)],
        )
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Unix => "unix",
            Self::Spring => "spring",
            Self::Quartz => "quartz",
        })
    }
}
