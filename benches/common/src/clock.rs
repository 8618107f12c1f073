//! Wall time as a plain number, and its relation to the monotonic clock.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::time::Instant;

/// Microseconds since the Unix epoch, or between two such times.
pub type Micros = i64;

pub const SECOND: Micros = 1_000_000;

/// The wall clock is read first, so that a sleep until `instant_of` never ends early.
static ANCHOR: LazyLock<(Micros, Instant)> = LazyLock::new(|| (now(), Instant::now()));

#[inline]
pub fn now() -> Micros {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    elapsed.as_secs() as Micros * SECOND + Micros::from(elapsed.subsec_micros())
}

/// The first whole second strictly after `time`.
pub fn second_after(time: Micros) -> Micros {
    (time / SECOND + 1) * SECOND
}

/// A negative span is no time.
pub fn duration(span: Micros) -> Duration {
    Duration::from_micros(span.max(0) as u64)
}

pub fn instant_of(time: Micros) -> Instant {
    let (wall, instant) = *ANCHOR;
    instant + duration(time - wall)
}

pub fn wall_of(instant: Instant) -> Micros {
    let (wall, anchor) = *ANCHOR;
    wall + (instant - anchor).as_micros() as Micros
}

pub fn block_until(time: Micros) {
    std::thread::sleep(duration(time - now()));
}
