//! What the jobs record. Each thread writes to a tally of its own.

use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use crate::clock::{self, Micros};
use crate::histogram::{Counter, Histogram};

/// Aligned so that no two threads write to one cache line.
#[derive(Default)]
#[repr(align(128))]
struct Tally {
    parked: Counter,
    firings: Counter,
    lateness: Histogram,
}

static TALLIES: Mutex<Vec<&Tally>> = Mutex::new(Vec::new());
static MEASURED: OnceLock<Range<Micros>> = OnceLock::new();

thread_local! {
    static OWN: &'static Tally = {
        let tally = Box::leak(Box::default());
        TALLIES.lock().unwrap().push(tally);
        tally
    };
}

/// Allocates this thread's tally ahead of any measurement.
pub fn prepare_thread() {
    OWN.with(|_| ());
}

/// Sets the slots whose lateness is recorded. A process measures once.
pub fn measure(slots: Range<Micros>) {
    MEASURED.set(slots).expect("a process measures once");
}

#[inline]
pub fn note_parked() {
    OWN.with(|tally| tally.parked.add(1));
}

#[inline]
pub fn note_firing(slot: Micros) {
    let lateness = clock::now() - slot;
    OWN.with(|tally| {
        tally.firings.add(1);
        if MEASURED.get().is_some_and(|slots| slots.contains(&slot)) {
            tally.lateness.record(lateness);
        }
    });
}

pub fn parked() -> u64 {
    TALLIES.lock().unwrap().iter().map(|tally| tally.parked.get()).sum()
}

/// All firings so far, for measured slots or not.
pub fn firings() -> u64 {
    TALLIES.lock().unwrap().iter().map(|tally| tally.firings.get()).sum()
}

/// The lateness of the firings for measured slots.
pub fn lateness() -> Histogram {
    let all = Histogram::default();
    TALLIES.lock().unwrap().iter().for_each(|tally| all.absorb(&tally.lateness));
    all
}
