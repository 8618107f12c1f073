use chrono::DateTime;
use serde::{Deserialize, Serialize};

use super::is_default;
use crate::cursor::{Cursor, Phase};
use crate::time::{Micros, Timeline};

/// A cursor that follows the wall clock alone, since no monotonic clock outlasts a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct StoredCursor {
    phase: StoredPhase,
    slot: Micros,
    #[serde(default, skip_serializing_if = "is_default")]
    jitter: Micros,
    #[serde(default, skip_serializing_if = "is_default")]
    runs: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    used_up: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    paused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredPhase {
    Pending,
    AwaitingRun,
    Ended,
}

/// The cursor must only have been advanced with a `Now` whose two clocks are equal.
impl From<Cursor> for StoredCursor {
    fn from(Cursor { slot, jitter, runs, is_exhausted, is_paused, phase }: Cursor) -> Self {
        let phase = match phase {
            Phase::Pending(_) => StoredPhase::Pending,
            Phase::AwaitingRun => StoredPhase::AwaitingRun,
            Phase::Ended => StoredPhase::Ended,
        };
        Self { phase, slot, jitter, runs, used_up: is_exhausted, paused: is_paused }
    }
}

impl TryFrom<StoredCursor> for Cursor {
    type Error = &'static str;

    fn try_from(stored: StoredCursor) -> Result<Self, Self::Error> {
        let StoredCursor { phase, slot, jitter, runs, used_up, paused } = stored;
        if DateTime::from_timestamp_micros(slot).is_none() || slot.checked_add(jitter).is_none() {
            return Err("a cursor's time is out of range");
        }
        let phase = match phase {
            StoredPhase::Pending => Phase::Pending(Timeline::Wall),
            StoredPhase::AwaitingRun => Phase::AwaitingRun,
            StoredPhase::Ended => Phase::Ended,
        };
        Ok(Self { slot, jitter, runs, is_exhausted: used_up, is_paused: paused, phase })
    }
}
