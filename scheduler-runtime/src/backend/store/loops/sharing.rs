//! Sharing long runs among the nodes, though the first to hear of them could take them all.
//!
//! A node that has more runs going than its least busy peer leaves a new run alone for a moment, and the
//! longer the more it has. So the least busy take runs first, and all fill up evenly. The delay has a bound,
//! and doesn't apply to a node without peers, to a backlog, or to runs that are known to be short.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use scheduler_core::internal::{Micros, to_duration};

/// No run is left alone for this long.
const LONGEST_DELAY: Micros = 180_000;

/// A node with this many runs more than a peer waits for half of the longest delay.
const HALFWAY: i64 = 20;

/// A run that takes less than this isn't worth sharing.
pub(super) const SHORT: Micros = 500_000;

/// The value of `least_peer_load` without peers.
const ALONE: i64 = -1;

pub(crate) struct Sharing {
    least_peer_load: AtomicI64,
    /// For each of the node's routes, how many of its runs in a row have been short. It may have that many
    /// more going without a delay.
    short_runs: Box<[AtomicI64]>,
    spell: Mutex<Option<Spell>>,
}

/// A stretch of time in which the node's claims have kept finding work. Times are the database's.
#[derive(Clone, Copy)]
struct Spell {
    since: Micros,
    last_delay: Micros,
}

/// One claim's view of the sharing.
pub(super) struct Share {
    /// How many runs the node has beyond those of its least busy peer, with those that it is taking.
    excess: i64,
    since: Micros,
    now: Micros,
    /// When the first of the runs that it has left may be taken.
    pub retry_at: Option<Micros>,
}

/// A claim hides the runs that it leaves until it commits. So after one that took this long, the node makes
/// none for a while, in which its peers can see them.
pub(super) fn pause_after(claim: Micros) -> Duration {
    to_duration((2 * claim).clamp(5_000, 20_000))
}

impl Sharing {
    pub fn new(routes: usize) -> Self {
        let short_runs = (0..routes).map(|_| 0.into()).collect();
        Self { least_peer_load: ALONE.into(), short_runs, spell: Mutex::default() }
    }

    pub fn note_peers(&self, least_load: Option<i64>) {
        self.least_peer_load.store(least_load.unwrap_or(ALONE), Relaxed);
    }

    /// Whether the node's peers should hear of its load before its next heartbeat.
    pub fn is_news(&self, load: usize, published: usize) -> bool {
        self.least_peer_load.load(Relaxed) != ALONE
            && load.abs_diff(published) > 1 + load.min(published) / 4
    }

    pub fn note_end(&self, route: usize, duration: Micros) {
        match duration < SHORT {
            true => _ = self.short_runs[route].fetch_add(1, Relaxed),
            false => self.short_runs[route].store(0, Relaxed),
        }
    }

    pub fn short_runs(&self, route: usize) -> i64 {
        self.short_runs[route].load(Relaxed)
    }

    /// `None` if the node has no peers.
    pub(super) fn begin(&self, load: impl FnOnce() -> usize, now: Micros) -> Option<Share> {
        let least = Some(self.least_peer_load.load(Relaxed)).filter(|load| *load != ALONE)?;
        let Spell { since, .. } =
            *self.spell.lock().get_or_insert(Spell { since: now, last_delay: Micros::MIN });
        Some(Share { excess: load() as i64 - least, since, now, retry_at: None })
    }

    /// `is_full` says that the claim has left work for lack of room. A spell outlasts its last delay, since
    /// the run that was left may only be hidden by another node's lock.
    pub(super) fn end(&self, share: &Share, is_full: bool) {
        let mut spell = self.spell.lock();
        match spell.as_mut() {
            Some(spell) if share.retry_at.is_some() => spell.last_delay = share.now,
            Some(own) if !is_full && own.last_delay < share.now - LONGEST_DELAY => *spell = None,
            _ => {}
        }
    }
}

impl Share {
    /// Whether the node takes a run that has been due since `due`. It may have `free` more runs than a peer
    /// without a delay.
    pub fn admits(&mut self, due: Micros, free: i64) -> bool {
        let excess = self.excess.saturating_sub(free).max(0);
        let at = due.max(self.since).min(self.now) + LONGEST_DELAY * excess / (excess + HALFWAY);
        if at > self.now {
            self.retry_at = Some(self.retry_at.map_or(at, |earlier| earlier.min(at)));
        }
        self.excess += i64::from(at <= self.now);
        at <= self.now
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Three nodes hear of `runs` at these times, and claim each millisecond. Returns how many each has
    /// taken, and when the last started.
    fn share_out(mut runs: usize, woken_at: [Micros; 3], free: i64) -> ([usize; 3], Micros) {
        let (nodes, mut loads) = ([(); 3].map(|()| Sharing::new(1)), [0; 3]);
        for now in (0..).step_by(1_000) {
            for node in (0..3).filter(|node| woken_at[*node] <= now) {
                nodes[node].note_peers(Some(0));
                let mut share = nodes[node].begin(|| loads[node], now).unwrap();
                let taken = (0..runs).filter(|_| share.admits(0, free)).count();
                nodes[node].end(&share, false);
                (loads[node], runs) = (loads[node] + taken, runs - taken);
            }
            if runs == 0 {
                return (loads, now);
            }
        }
        unreachable!()
    }

    #[test]
    fn nodes_fill_up_evenly() {
        assert_eq!(share_out(3, [0; 3], 0), ([1, 1, 1], 0));
        assert_eq!(share_out(6, [0, 2_000, 4_000], 0), ([2, 2, 2], 13_000));
        assert_eq!(share_out(60, [0; 3], 0), ([20, 20, 20], 88_000));
        assert_eq!(share_out(60, [0, 10_000, 30_000], 0).0, [26, 21, 13]);
    }

    #[test]
    fn a_node_whose_peers_are_silent_takes_everything_within_the_longest_delay() {
        assert_eq!(
            share_out(100_000, [0, Micros::MAX, Micros::MAX], 0),
            ([100_000, 0, 0], LONGEST_DELAY)
        );
    }

    #[test]
    fn short_runs_are_taken_at_once() {
        assert_eq!(share_out(60, [0; 3], 100), ([60, 0, 0], 0));
    }
}
