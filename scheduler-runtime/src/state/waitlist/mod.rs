//! A process's own permits and limits, and the [lanes](super::lane) that wait for them.
//!
//! What always holds:
//!
//! 1. A lane is either *ready*, or *blocked* by one key that had no room when it was last looked at.
//! 2. If a key has room and blocks any lane, a lane under that key is ready, and is ahead of them all. So
//!    room is handed on from one lane to the next, and never wakes more than it can serve.
//! 3. A key is forgotten once it has no run, no start that counts and no lane.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use scheduler_core::Limit;
use scheduler_core::internal::{LimitKey, Micros, Room, Usage};
use smol_str::SmolStr;

use super::lane::Lane;

/// A lane's place. The least goes first.
type Turn = (Reverse<i32>, u64);

/// `W` is whatever the caller needs in order to wake a waiter. Times are on the monotonic clock.
pub(crate) struct Waitlist<W> {
    /// The permits of `max_concurrent_runs` that are free.
    free: usize,
    limits: BTreeMap<SmolStr, Limit>,
    keys: HashMap<LimitKey, KeyState>,
    /// When keys get room under their rates, or can be forgotten.
    timers: BTreeSet<(Micros, LimitKey)>,
    lanes: HashMap<Lane, LaneState<W>>,
    ready: BTreeMap<Turn, Lane>,
    /// Numbers both waiters and turns.
    serial: u64,
}

#[derive(Default)]
struct KeyState {
    usage: Usage,
    blocked: BTreeMap<Turn, Lane>,
    timer: Option<Micros>,
}

struct LaneState<W> {
    turn: Turn,
    blocked_by: Option<LimitKey>,
    waiters: BTreeMap<u64, W>,
}

impl<W> Waitlist<W> {
    pub fn new(permits: usize) -> Self {
        let (limits, keys, timers, lanes, ready) = Default::default();
        Self { free: permits, limits, keys, timers, lanes, ready, serial: 0 }
    }

    pub fn free(&self) -> usize {
        self.free
    }

    pub fn limits(&self) -> &BTreeMap<SmolStr, Limit> {
        &self.limits
    }

    pub fn set_limit(&mut self, limit: Limit, now: Micros) {
        let name = SmolStr::new(limit.name());
        if self.limits.insert(name.clone(), limit.clone()) != Some(limit) {
            self.review(
                &Vec::from_iter(self.keys.keys().filter(|key| key.limit == name).cloned()),
                now,
            );
        }
    }

    /// A limit that isn't known has none.
    pub fn room(&self, key: &LimitKey, now: Micros) -> Room {
        let Some(limit) = self.limits.get(&key.limit) else { return Room::Full };
        match self.keys.get(key) {
            Some(state) => state.usage.room(limit, now),
            None => Usage::default().room(limit, now),
        }
    }

    /// The first of these that has no room.
    pub fn full_key<'a>(&self, keys: &'a [LimitKey], now: Micros) -> Option<&'a LimitKey> {
        keys.iter().find(|key| self.room(key, now).starts() == 0)
    }

    /// Adds a waiter to the back of its lane, and returns its number.
    pub fn join(&mut self, lane: &Lane, waiter: W) -> u64 {
        self.serial += 1;
        let state = self.lanes.entry(lane.clone()).or_insert_with(|| {
            let turn = (Reverse(lane.priority), self.serial);
            self.ready.insert(turn, lane.clone());
            LaneState { turn, blocked_by: None, waiters: BTreeMap::new() }
        });
        state.waiters.insert(self.serial, waiter);
        self.serial
    }

    pub fn waiter(&mut self, lane: &Lane, number: u64) -> Option<&mut W> {
        self.lanes.get_mut(lane)?.waiters.get_mut(&number)
    }

    pub fn leave(&mut self, lane: &Lane, number: u64, now: Micros) -> Option<W> {
        let state = self.lanes.get_mut(lane)?;
        let waiter = state.waiters.remove(&number);
        if state.waiters.is_empty() {
            match state.blocked_by.as_ref().and_then(|key| self.keys.get_mut(key)) {
                Some(key) => key.blocked.remove(&state.turn),
                None => self.ready.remove(&state.turn),
            };
            self.lanes.remove(lane);
            self.review(&lane.limits, now);
        }
        waiter
    }

    /// The waiter that may start now, with its number.
    pub fn first(&mut self, now: Micros) -> Option<(u64, &mut W)> {
        while self.free > 0 {
            let lane = self.ready.first_key_value()?.1;
            let Some(key) = self.full_key(&lane.limits, now).cloned() else {
                let (number, waiter) = self.lanes.get_mut(lane)?.waiters.iter_mut().next()?;
                return Some((*number, waiter));
            };
            let (turn, lane) = self.ready.pop_first()?;
            self.lanes.get_mut(&lane)?.blocked_by = Some(key.clone());
            self.keys.entry(key).or_default().blocked.insert(turn, lane.clone());
            self.review(&lane.limits, now);
        }
        None
    }

    /// Gives the [`first`](Self::first) waiter its limits, and up to `most` permits. Its lane goes behind
    /// the others. Returns how many permits it has got.
    pub fn serve_first(&mut self, most: usize, now: Micros) -> usize {
        let Some((_, lane)) = self.ready.pop_first() else { return 0 };
        self.serial += 1;
        let turn = (Reverse(lane.priority), self.serial);
        self.lanes.entry(lane.clone()).and_modify(|state| state.turn = turn);
        self.take_limits(&lane.limits, now, now);
        self.ready.insert(turn, lane);
        self.take_permits(most)
    }

    /// Takes up to `most` permits out of turn, and returns how many.
    pub fn take_permits(&mut self, most: usize) -> usize {
        let taken = self.free.min(most);
        self.free -= taken;
        taken
    }

    /// Counts a run that will have started by `by`. Its limits must have room.
    pub fn take_limits(&mut self, keys: &[LimitKey], now: Micros, by: Micros) {
        for key in keys {
            if let Some(limit) = self.limits.get(&key.limit) {
                self.keys.entry(key.clone()).or_default().usage.start(limit, now, by);
            }
        }
        self.review(keys, now);
    }

    pub fn release(&mut self, permits: usize, keys: &[LimitKey], now: Micros) {
        self.free += permits;
        for key in keys {
            if let Some(KeyState { usage, .. }) = self.keys.get_mut(key) {
                usage.running = usage.running.saturating_sub(1);
            }
        }
        self.review(keys, now);
    }

    /// When [`pass_time`](Self::pass_time) next has something to do.
    pub fn next_timer(&self) -> Option<Micros> {
        self.timers.first().map(|(at, _)| *at)
    }

    pub fn pass_time(&mut self, now: Micros) {
        while let Some((_, key)) = self.timers.first().filter(|(at, _)| *at <= now).cloned() {
            self.review(&[key], now);
        }
    }

    /// For each limit, how many runs have its permits and how many waiters are under it.
    pub fn counts(&self) -> HashMap<SmolStr, (usize, usize)> {
        let mut counts = HashMap::<_, (usize, usize)>::new();
        for (key, state) in &self.keys {
            counts.entry(key.limit.clone()).or_default().0 += state.usage.running as usize;
        }
        for (lane, state) in &self.lanes {
            for name in lane.limit_names() {
                counts.entry(name.clone()).or_default().1 += state.waiters.len();
            }
        }
        counts
    }

    /// Restores invariants 2 and 3 for these keys, and sets their timers.
    fn review(&mut self, keys: &[LimitKey], now: Micros) {
        for key in keys {
            let room = self.room(key, now);
            let Some(state) = self.keys.get_mut(key) else { continue };
            if let Some((turn, lane)) =
                (room.starts() > 0).then(|| state.blocked.pop_first()).flatten()
            {
                self.lanes.entry(lane.clone()).and_modify(|own| own.blocked_by = None);
                self.ready.insert(turn, lane);
            }
            let is_idle = state.usage.running == 0 && state.blocked.is_empty();
            let expiry = self.limits.get(&key.limit).and_then(|own| state.usage.starts.expiry(own));
            let timer = match room {
                Room::From(at) if !state.blocked.is_empty() => Some(at),
                _ => expiry.filter(|at| is_idle && *at > now),
            };
            let old = std::mem::replace(&mut state.timer, timer);
            old.inspect(|at| _ = self.timers.remove(&(*at, key.clone())));
            self.timers.extend(timer.map(|at| (at, key.clone())));
            if is_idle && timer.is_none() {
                self.keys.remove(key);
            }
        }
    }
}

#[cfg(test)]
mod tests;
