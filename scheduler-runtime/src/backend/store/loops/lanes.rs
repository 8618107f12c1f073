//! The part of a claim that takes runs from [lanes](crate::backend::store::sql::lanes), one priority at a time.
//!
//! What always holds:
//!
//! 1. Runs are leased from lanes only under the namespace's lock, and the leases are counted after it was
//!    taken. So no two claims give out the same room.
//! 2. A run under a rate starts by the time from which it is counted, or is given back.
//! 3. A lane that has no room is only read, so what waits in it costs nothing.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use scheduler_core::internal::{LimitKey, Micros, Room, to_micros};
use smol_str::SmolStr;

use super::leased_run::Claim;
use super::leasing::{FromLanes, Rows, take_paused};
use crate::backend::store::sql::fences;
use crate::backend::store::sql::lanes::{self, Class, LaneEntry, StoredLane, Turn};
use crate::backend::store::sql::locking::{Selection, TransactionContext, keep_within_budget};
use crate::backend::store::sql::queue::RunRow;
use crate::backend::store::sql::queue_search::RunSelection;
use crate::backend::store::sql::session::{Pending, Session};
use crate::backend::store::transaction::reading::groups_of;
use crate::backend::store::usage::{AskedUsage, LimitUsage};
use crate::backend::store::{BATCH, StoreNode};
use crate::model::error::Error;
use crate::support::backoff::Backoff;

/// How many priorities one claim serves, at most.
const PRIORITIES_AT_ONCE: usize = 8;

/// How many runs one claim starts under a rate, at most, so that the last starts soon after it is counted.
const PACED_AT_ONCE: usize = 128;

/// How many short runs a lane may give in one turn.
const RUNS_PER_TURN: u32 = 4;

/// How many entries are read at once from one class.
const PAGE: Range<usize> = 16..8 * BATCH;

/// A claim reads no further once it has met this many entries for lanes that it had seen already.
const MOST_REPEATS: usize = 4 * BATCH;

/// How long this node's claims have lately taken from counting a run to starting it, at worst.
#[derive(Default)]
pub(crate) struct StartDelay(AtomicI64);

/// What a loop that claims remembers of the lanes.
pub(super) struct LaneMemory {
    /// The last claim found work in them, so the next takes the lock without looking first.
    is_busy: bool,
    /// The last claim met paused runs, of which there may be many more.
    is_parking: bool,
    backoff: Backoff,
}

/// The statements with which a claim begins.
pub(super) struct AskedLanes {
    lock: Option<Pending<bool>>,
    usage: AskedUsage,
    classes: Pending<Vec<Class>>,
}

pub(super) struct LaneClaim<'a> {
    node: &'a StoreNode,
    memory: &'a mut LaneMemory,
    is_locked: bool,
    usage: LimitUsage,
    /// Those that are due and have yet to be served, from the lowest priority up.
    classes: Vec<Class>,
    priorities_served: usize,
    /// The lanes of the last priority that may have more runs due than were read.
    unfinished: Vec<Arc<StoredLane>>,
    /// The lanes whose entries have been deleted, each with the entry to give it.
    visited: Vec<LaneEntry>,
    /// When the last rows were asked for, on the monotonic clock.
    asked_at: Micros,
    outcome: LaneOutcome,
}

/// What is left in the lanes after a claim.
#[derive(Default)]
pub(super) struct LaneOutcome {
    /// A run could start now.
    pub has_more: bool,
    /// Entries have been merged, dropped or put off.
    pub has_changes: bool,
    next_at: Option<Micros>,
}

/// The runs of one priority that are to start, with what it takes to lease them.
pub(super) struct Picked {
    pub rows: Rows,
    pub context: TransactionContext,
    pub first_fence: u64,
    pub priority: i32,
}

impl StartDelay {
    pub fn note(&self, delay: Micros) {
        _ = self.0.fetch_update(Relaxed, Relaxed, |last| Some(delay.max(last - last / 8)));
    }

    /// How long a run has to start, under a rate with this period.
    fn margin(&self, period: Duration) -> Micros {
        (to_micros(period) / 50).clamp(5_000, 1_000_000).max(self.0.load(Relaxed) * 5 / 4)
    }
}

impl Default for LaneMemory {
    fn default() -> Self {
        let backoff = Backoff::new(Duration::from_millis(1), Duration::from_millis(256));
        Self { is_busy: false, is_parking: false, backoff }
    }
}

impl LaneMemory {
    pub fn ask(&self, session: &mut Session<'_>) -> AskedLanes {
        // A writer that has locked the whole database has this lock too.
        AskedLanes::new(session, self.is_busy || !session.is_remote())
    }

    /// When to claim for the lanes again, unless that is at once. `has_changes` is the whole claim's.
    pub fn next_look(
        &mut self,
        outcome: &LaneOutcome,
        has_changes: bool,
        now: Micros,
    ) -> Option<Micros> {
        // What could start and didn't is mostly locked by another transaction.
        let retry_at =
            (outcome.has_more && !has_changes).then(|| now + to_micros(self.backoff.next()));
        if retry_at.is_none() {
            self.backoff.reset();
        }
        retry_at.into_iter().chain(outcome.next_at).min()
    }
}

impl AskedLanes {
    fn new(session: &mut Session<'_>, locks: bool) -> Self {
        let lock = locks.then(|| lanes::try_lock(session));
        Self { lock, usage: LimitUsage::ask(session), classes: lanes::classes(session) }
    }
}

impl LaneOutcome {
    /// Takes in the room of a lane that has a run due, and returns whether there is any.
    fn note(&mut self, room: Room) -> bool {
        if let Room::From(at) = room {
            self.next_at = Some(self.next_at.map_or(at, |earlier| earlier.min(at)));
        }
        room.starts() > 0
    }
}

impl<'a> LaneClaim<'a> {
    pub async fn new(
        node: &'a StoreNode,
        memory: &'a mut LaneMemory,
        session: &mut Session<'_>,
        asked: AskedLanes,
        now: Micros,
    ) -> Result<Self, Error> {
        let is_locked = match asked.lock {
            Some(lock) => session.get(lock).await?,
            None => false,
        };
        let (usage, classes) =
            (asked.usage.get(node, session, now).await?, session.get(asked.classes).await?);
        let (visited, unfinished, outcome) = Default::default();
        memory.is_busy = false;
        let mut claim = Self {
            node,
            memory,
            is_locked,
            usage,
            classes,
            priorities_served: 0,
            unfinished,
            visited,
            asked_at: 0,
            outcome,
        };
        claim.keep_due_classes();
        Ok(claim)
    }

    fn keep_due_classes(&mut self) {
        let (node, now) = (self.node, self.usage.now);
        self.classes.retain(|Class { example, first_at, next_at, .. }| {
            let is_served = node.identity.routes.binary_search(&example.handler).is_ok();
            if !is_served || node.engine.sources.is_held_back(&example.handler) {
                return false;
            }
            next_at.inspect(|at| _ = self.outcome.note(Room::From(*at)));
            *first_at <= now
        });
        self.classes.sort_by_key(|class| class.example.priority);
    }

    /// The highest priority that may have runs to start.
    pub fn priority(&self) -> Option<i32> {
        self.classes.last().map(|class| class.example.priority)
    }

    /// What the limits allow of a class, whatever the keys.
    fn room_of(&self, class: &Class) -> Room {
        let is_closed = |key| self.usage.limit(key).is_none_or(|limit| limit.is_closed());
        let plain = class.example.limits.iter().filter(|key| key.key.is_none());
        if class.example.limits.iter().any(is_closed) {
            Room::Full
        } else {
            self.usage.room_under(plain)
        }
    }

    /// Locks up to `most` runs of the highest [priority](Self::priority). After `None`, the next call
    /// may still find some.
    pub async fn pick(
        &mut self,
        session: &mut Session<'_>,
        most: usize,
    ) -> Result<Option<Picked>, Error> {
        let Some(priority) = self.priority() else { return Ok(None) };
        let from = self.classes.partition_point(|class| class.example.priority < priority);
        let classes = self.classes.split_off(from);
        let mut entries =
            self.find_lanes(session, &classes, most / self.runs_per_turn(&classes, most)).await?;
        if entries.is_empty() {
            return Ok(None);
        }
        self.memory.is_busy = true;
        if !self.is_locked {
            return self.lock(session).await.map(|()| None);
        }
        self.priorities_served += 1;
        entries.truncate(most);
        self.lock_runs(session, entries, most, priority).await.map(Some)
    }

    /// A turn costs about as much as a run. In a large claim of runs that are known to be short, nobody waits
    /// long for another's turn, so a lane gives several runs in one.
    fn runs_per_turn(&self, classes: &[Class], most: usize) -> usize {
        let of_class = |Class { example, .. }: &Class| {
            let are_short =
                self.node.sharing.short_runs(self.node.route_of(&example.handler)) >= most as i64;
            let bounds =
                example.limits.iter().filter_map(|key| self.usage.limit(key)?.max_concurrent());
            if are_short { bounds.fold(RUNS_PER_TURN, u32::min) as usize } else { 1 }
        };
        classes.iter().map(of_class).min().filter(|_| most >= BATCH / 4).unwrap_or(1).max(1)
    }

    /// Whether the rest has to wait for the next claim.
    pub fn is_spent(&self) -> bool {
        self.priorities_served >= PRIORITIES_AT_ONCE
    }

    /// Whether a lane of the last priority has both a run that is due and room for it.
    pub fn was_cut_short(&self) -> bool {
        self.unfinished
            .iter()
            .any(|lane| self.usage.room_under(lane.lane.limits.iter()).starts() > 0)
    }

    /// Takes the lock, and starts afresh. If another claim has it, the lanes are left for a moment.
    async fn lock(&mut self, session: &mut Session<'_>) -> Result<(), Error> {
        let (lock, clock) = (lanes::try_lock(session), session.read_clock());
        let AskedLanes { usage, classes, .. } = AskedLanes::new(session, false);
        self.is_locked = session.get(lock).await?;
        let now = session.get(clock).await?.now;
        (self.usage, self.classes) =
            (usage.get(self.node, session, now).await?, session.get(classes).await?);
        self.keep_due_classes();
        if !self.is_locked {
            self.classes.clear();
            self.outcome.has_more = true;
        }
        Ok(())
    }

    /// The entries of about `most` lanes that have room as far as is known, in turn. Lanes that have several
    /// entries are among them in any case, so that those are merged.
    async fn find_lanes(
        &mut self,
        session: &mut Session<'_>,
        classes: &[Class],
        most: usize,
    ) -> Result<Vec<LaneEntry>, Error> {
        // For each class: how far it has been read, and how many more of its lanes could start a run.
        let mut open = HashMap::new();
        for class in classes {
            let room = self.room_of(class);
            if self.outcome.note(room) {
                open.insert(class.id, (Turn::FIRST, room.starts().min(most)));
            }
        }
        let wanted = open.values().map(|(_, wanted)| *wanted).max().unwrap_or(0);
        let mut page = wanted.min(most / open.len().max(1)).clamp(PAGE.start, PAGE.end);
        let (mut found, mut seen, mut full, mut repeats) =
            (Vec::new(), HashSet::new(), HashMap::new(), 0);
        while !open.is_empty() && found.len() < most && repeats < MOST_REPEATS {
            let from = Vec::from_iter(open.iter().map(|(class, (turn, _))| (*class, *turn)));
            let mut entries =
                lanes::due_entries(session, self.node.identity.id, &from, self.usage.now, page)
                    .await?;
            entries.sort_unstable_by_key(|(_, entry)| entry.turn);
            let mut read = HashMap::<_, usize>::new();
            for (class, entry) in entries {
                let Some((turn, wanted)) = open.get_mut(&class) else { continue };
                *turn = entry.turn;
                *read.entry(class).or_default() += 1;
                if !seen.insert(entry.lane.name.clone()) {
                    repeats += 1;
                    found.extend(full.remove(&entry.lane.name));
                } else if !self.outcome.note(self.usage.room_under(entry.lane.lane.limits.iter())) {
                    full.insert(entry.lane.name.clone(), entry);
                } else if *wanted > 0 {
                    *wanted -= 1;
                    found.push(entry);
                } else {
                    self.outcome.has_more = true;
                }
            }
            open.retain(|class, _| read.get(class) == Some(&page));
            self.outcome.has_more |= open.values().any(|(_, wanted)| *wanted == 0);
            open.retain(|_, (_, wanted)| *wanted > 0);
            page = PAGE.end.min(page * 2);
        }
        self.outcome.has_more |= !open.is_empty() || found.len() > most;
        self.outcome.has_changes |= self.is_locked && repeats > 0;
        found.sort_unstable_by_key(|entry| entry.turn);
        Ok(found)
    }

    async fn lock_runs(
        &mut self,
        session: &mut Session<'_>,
        mut entries: Vec<LaneEntry>,
        most: usize,
        priority: i32,
    ) -> Result<Picked, Error> {
        let keys = || entries.iter().flat_map(|entry| entry.lane.lane.limits.iter());
        let is_paced =
            keys().any(|key| self.usage.limit(key).is_some_and(|own| own.max_rate().is_some()));
        let most = if is_paced { most.min(PACED_AT_ONCE.max(entries.len())) } else { most };
        let room =
            |entry: &LaneEntry| self.usage.room_under(entry.lane.lane.limits.iter()).starts();
        let (room, fair_share) =
            (entries.iter().map(room).max().unwrap_or(0), most.div_ceil(entries.len()));
        let each = match self.memory.is_parking {
            true => BATCH.div_ceil(entries.len()),
            false if entries.len() >= most => 1,
            // One more shows whether a lane could use what others leave.
            false => room.min(fair_share + 1),
        };
        let lanes = Vec::from_iter(entries.iter().map(|entry| entry.lane.name.clone()));
        self.asked_at = self.node.now().steady;
        let except = self.node.refused.passed_over(self.asked_at);
        lanes::delete_entries(session, &lanes);
        let runs = session.lock_runs(RunSelection::Lanes { lanes: &lanes, except: &except, each });
        let starts = self.usage.ask_starts(session, keys());
        let (mut drawn, context) = (fences::draw(session), session.begin_context());
        let mut runs = session.get(runs).await?;
        self.usage.add_starts(session.get(starts).await?);
        let mut context = session.context(context, groups_of(&[], &runs)).await?;
        self.usage.now = context.now;

        let paused = take_paused(session, &mut runs, &mut context).await?;
        self.memory.is_parking = !paused.is_empty();
        let picked = self.take_turns(&mut entries, runs, (each, most));
        self.visited.append(&mut entries);
        let (of_jobs, mut runs): (Vec<_>, Vec<_>) =
            picked.into_iter().partition(|row| row.kind.is_of_job());
        keep_within_budget(&mut runs, RunRow::bytes);

        let (mut jobs, mut starts) = (Vec::new(), HashMap::new());
        if !of_jobs.is_empty() {
            let mut ids = Vec::from_iter(of_jobs.iter().map(|row| row.job_id.clone()));
            ids.sort_unstable();
            ids.dedup();
            let locked = session.lock_jobs(&Selection::FreeIds(&ids));
            // Fences are drawn under the locks, so that a job's only rise.
            drawn = fences::draw(session);
            let begun = session.begin_context();
            jobs = session.get(locked).await?;
            context = session.context(begun, groups_of(&jobs, &[])).await?;
            let places =
                HashMap::<_, usize>::from_iter(of_jobs.iter().map(|row| row.id.job).zip(0..));
            jobs.sort_by_key(|row| places.get(&row.key).copied());
            session.fetch_within_budget(&mut jobs).await?;
            of_jobs.iter().for_each(|row| *starts.entry(row.id.job).or_default() += 1);
        }
        let rows = Rows { jobs, runs, paused, from_lanes: Some(FromLanes { starts, is_paced }) };
        Ok(Picked {
            rows,
            context,
            first_fence: fences::first(session, Some(drawn)).await?,
            priority,
        })
    }

    /// Takes a run from each lane in turn, and round again, as far as there is room. A lane that has been
    /// served goes behind the others.
    fn take_turns(
        &mut self,
        entries: &mut [LaneEntry],
        mut runs: Vec<RunRow>,
        (each, most): (usize, usize),
    ) -> Vec<RunRow> {
        runs.sort_by_cached_key(|row| {
            Reverse((row.state.wake_at, row.parent, row.position, row.id.number))
        });
        let mut by_lane = HashMap::<SmolStr, Vec<RunRow>>::new();
        runs.into_iter()
            .for_each(|row| by_lane.entry(row.state.route.clone()).or_default().push(row));
        let is_unfinished = |entry: &&LaneEntry| {
            by_lane.get(&entry.lane.name).is_some_and(|runs| runs.len() >= each)
        };
        self.unfinished =
            entries.iter().filter(is_unfinished).map(|entry| Arc::clone(&entry.lane)).collect();
        let mut turns = VecDeque::from_iter(
            entries.iter_mut().filter_map(|entry| Some((by_lane.remove(&entry.lane.name)?, entry))),
        );
        let (mut rooms, mut picked) = (HashMap::<LimitKey, usize>::new(), Vec::new());
        while picked.len() < most
            && let Some((mut runs, entry)) = turns.pop_front()
        {
            let keys = &entry.lane.lane.limits;
            let has_room = keys.iter().all(|key| {
                *rooms.entry(key.clone()).or_insert_with(|| self.usage.room(key).starts()) > 0
            });
            let Some(run) = runs.pop().filter(|_| has_room) else { continue };
            keys.iter().for_each(|key| _ = rooms.entry(key.clone()).and_modify(|room| *room -= 1));
            picked.push(run);
            entry.turn = Turn::new(self.usage.now);
            turns.push_back((runs, entry));
        }
        picked
    }

    /// Counts the runs that have been leased from the last rows.
    pub fn count(&mut self, claims: &mut [Claim]) {
        for claim in claims {
            let limits = claim.limits().clone();
            let periods =
                limits.iter().filter_map(|key| Some(self.usage.limit(key)?.max_rate()?.1));
            // A simulated clock stands still during a claim.
            let margin = periods.min().filter(|_| !self.node.store.is_simulated());
            let margin = margin.map(|period| self.node.start_delay.margin(period));
            claim.start_within = margin.map(|margin| self.asked_at..self.asked_at + margin);
            match self.usage.start(&limits, margin.unwrap_or(0)) {
                Ok(permit) => claim.permit = permit,
                Err(()) => claim.start_within = Some(self.asked_at..Micros::MIN),
            }
        }
    }

    /// Queues the lanes' writes, which have to follow those of the runs.
    pub fn write(&mut self, session: &mut Session<'_>) -> Pending<Vec<(SmolStr, Micros)>> {
        self.usage.write(session);
        for entry in &mut self.visited {
            let limits = entry.lane.lane.limits.iter();
            let keyed = limits.filter(|key| key.key.is_some() && self.usage.has_shared_rate(key));
            if let Room::From(at) = self.usage.room_under(keyed) {
                (entry.turn.at, entry.is_throttled) = (at, true);
            }
        }
        lanes::add_entries(session, self.visited.clone())
    }

    /// `entries` are those that `write` has added.
    pub fn finish(mut self, entries: Vec<(SmolStr, Micros)>) -> LaneOutcome {
        let entries = HashMap::<_, _>::from_iter(entries);
        self.outcome.has_more |= self.classes.iter().any(|class| self.room_of(class).starts() > 0);
        for LaneEntry { lane, .. } in &self.visited {
            match entries.get(&lane.name).copied() {
                Some(at) if at <= self.usage.now => {
                    let has_room =
                        self.outcome.note(self.usage.room_under(lane.lane.limits.iter()));
                    self.outcome.has_more |= has_room;
                }
                later => {
                    later.inspect(|at| _ = self.outcome.note(Room::From(*at)));
                    self.outcome.has_changes = true;
                }
            }
        }
        self.outcome
    }
}
