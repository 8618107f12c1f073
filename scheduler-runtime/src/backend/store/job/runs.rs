//! A stored job's runs: which of their rows a transaction reads, and what it writes back.
//!
//! Most waiting runs just take their turn, in the order of their numbers. The job's row only counts
//! those, and a transaction reads no more than the first few. All other runs are *listed* in it.

use std::ops::Range;
use std::sync::Arc;

use scheduler_core::internal::{Micros, Payload, TriggerParts};
use smallvec::SmallVec;

use super::StoredJob;
use crate::backend::store::format::{Cause, RunDefinition, RunIndex};
use crate::backend::store::run::StoredRun;
use crate::backend::store::sql::queue::{
    ANY_NODE, RunColumns, RunData, RunFlags, RunKind, RunRow, RunWrite,
};
use crate::backend::store::sql::queue_search::{RangeEnd, RunRange};
use crate::backend::store::transaction::notices::StoreNotice;
use crate::model::error::{Error, ErrorKind};
use crate::model::run::RunId;
use crate::state::job::TriggerKey;
use crate::state::queue::{Requested, Unread};
use crate::state::run::{Firing, RunDetails};

/// A claim may read the data of all the runs that wait for one job.
const MAX_WAITING_DATA_BYTES: usize = 16 << 20;

/// How much of a job's queue to read.
#[derive(Clone, Copy)]
pub(crate) struct Depth {
    /// How many runs may be started, for which their data is read too.
    pub starts: usize,
    pub is_whole: bool,
    /// This node's own runs are taken from its memory, which doesn't know when their leases end.
    pub recalls: bool,
}

impl Depth {
    pub const HEAD: Self = Self { starts: 0, is_whole: false, recalls: false };
    pub const WHOLE: Self = Self { is_whole: true, ..Self::HEAD };
}

/// What was read of a job's runs.
#[derive(Default)]
pub(crate) struct RunRows {
    index: RunIndex,
    /// By number.
    rows: Vec<RunRow>,
    /// The job's serial, which no number or position in its queue is above.
    serial: u64,
    /// The job's row couldn't be read, so nothing accounts for any rows that its runs have.
    is_lost: bool,
}

impl RunRows {
    pub fn new(index: RunIndex, serial: u64) -> Self {
        Self { index, serial, ..Self::default() }
    }

    pub fn lost() -> Self {
        Self { is_lost: true, ..Self::default() }
    }

    fn get(&self, number: u64) -> Option<&RunRow> {
        let position = self.rows.binary_search_by_key(&number, |row| row.id.number).ok()?;
        Some(&self.rows[position])
    }
}

fn takes_its_turn(row: &RunRow) -> bool {
    let special = RunFlags::AWAITED | RunFlags::DEFIES_PAUSE | RunFlags::RETRY;
    row.state.started_at.is_none()
        && row.position.is_none()
        && row.kind != RunKind::Recurring
        && !row.state.flags.intersects(special)
}

fn add_count(counts: &mut Vec<(Cause, Option<u32>, usize)>, firing: &Firing, count: usize) {
    let kind = (firing.arrival.into(), firing.trigger.map(|key| key.0));
    match counts.iter_mut().find(|own| (own.0, own.1) == kind) {
        Some(own) => own.2 += count,
        None => counts.push((kind.0, kind.1, count)),
    }
}

impl StoredJob {
    /// Queues a manual run, unless the job has too many waiting, or too much of their data.
    pub fn request_run(&mut self, details: RunDetails) -> Result<Requested, Error> {
        self.check_room(details.data.as_ref().map_or(0, |data| data.to_text().len()))?;
        self.machine.request_with(details, (), self.now)
    }

    /// Queues past slots, each with a copy of its trigger's data.
    pub fn backfill(&mut self, range: Range<Micros>) -> Result<Vec<Requested>, Error> {
        self.check()?;
        let earlier = self.machine.queued_runs().count();
        let requested = self.machine.backfill(range, || (), self.now)?;
        let mut bytes = 0;
        for run in self.machine.queued_runs().skip(earlier) {
            bytes += run
                .details
                .iter()
                .flat_map(|own| &own.data)
                .map(|data| data.to_text().len())
                .sum::<usize>();
            self.check_room(bytes)?;
        }
        Ok(requested)
    }

    /// Whether runs with this much data may join those that waited when the job was read.
    pub fn check_room(&self, bytes: usize) -> Result<(), Error> {
        self.check()?;
        if self.run_rows.index.bytes + bytes > MAX_WAITING_DATA_BYTES {
            let message = format!(
                "the runs that wait for job {:?} would have more than 16 MiB of data",
                self.id()
            );
            return Err(Error::new(ErrorKind::LineFull, message));
        }
        Ok(())
    }

    /// The rows of those untouched runs that `claimed` knows by their fences.
    pub fn recall_runs(
        &self,
        claimed: impl Fn(u64) -> Option<StoredRun>,
    ) -> impl Iterator<Item = RunRow> {
        let runs = self.run_rows.index.untouched.iter().filter_map(move |fence| claimed(*fence));
        runs.map(|run| self.row_of(&run, None))
    }

    /// The rows to read, but for the listed runs that `is_read` picks.
    pub fn run_ranges(&self, depth: Depth, is_read: impl Fn(RunId) -> bool) -> Vec<RunRange> {
        let (index, job) = (&self.run_rows.index, self.key());
        let listed = index.listed.iter().map(|&number| RunId { job, number });
        let listed = listed.filter(|run| !is_read(*run));
        let counted = (!index.counts.is_empty()).then(|| RunRange {
            first: RunId { job, number: index.first },
            end: self.head(depth).map_or(RangeEnd::All, RangeEnd::After),
        });
        listed.map(|first| RunRange { first, end: RangeEnd::Only }).chain(counted).collect()
    }

    /// How many rows to read from the first counted run on, unless all. One run more than can leave the
    /// queue is read, so that what is left of it stays in order. A source's plan may end at any time,
    /// and take the whole queue with it.
    fn head(&self, depth: Depth) -> Option<usize> {
        let leaving = depth.starts.min(self.machine.policy().capacity()).max(1);
        let has_plan = self.machine.binding().is_some_and(|binding| binding.plan.is_some());
        let rows = leaving + 1 + self.run_rows.index.listed.len();
        (!depth.is_whole && !has_plan).then(|| rows.next_power_of_two())
    }

    /// Takes in the rows that [`run_ranges`](Self::run_ranges) asked for, by number.
    pub fn attach_runs(&mut self, rows: Vec<RunRow>, depth: Depth) {
        let index = &self.run_rows.index;
        let from_first = rows.iter().filter(|row| row.id.number >= index.first).count();
        let has_more = self.head(depth).is_some_and(|head| from_first >= head);
        let mut counts = if has_more { index.counts.clone() } else { Vec::new() };
        for row in rows.iter().filter(|row| takes_its_turn(row)) {
            let kind = (row.firing().arrival.into(), row.trigger_key);
            let own = counts.iter_mut().filter(|own| (own.0, own.1) == kind);
            own.for_each(|own| own.2 = own.2.saturating_sub(1));
        }
        let example = |(cause, trigger, count): (Cause, Option<u32>, usize)| {
            let (arrival, trigger) = (cause.into(), trigger.map(TriggerKey));
            (count > 0).then(|| (Firing { arrival, trigger, ..Firing::manual(0, 0) }, count))
        };
        let kinds = Vec::from_iter(counts.into_iter().filter_map(example));

        let mut listed = SmallVec::<[_; 4]>::from_iter(index.listed.iter().copied().zip(0..));
        listed.sort_unstable();
        let place = |row: &RunRow| {
            listed.binary_search_by_key(&row.id.number, |own| own.0).ok().map(|at| listed[at].1)
        };
        let mut ordered = SmallVec::<[_; 4]>::from_iter(&rows);
        ordered.sort_by_key(|row| {
            let turn = (row.position.unwrap_or(row.id.number), row.position.is_some());
            (row.state.started_at.is_none().then_some(turn), place(row))
        });
        // A trigger may be waiting for a run whose row someone has deleted.
        self.is_unmoved |= self.exists() && rows.iter().filter_map(place).count() < listed.len();
        self.machine.running.reserve_exact(listed.len());
        for row in ordered {
            let data = match row.state.flags.contains(RunFlags::TRIGGER_DATA) {
                true => self.trigger_data(&row.firing()),
                false => row.data.payload(),
            };
            let run = StoredRun::read(row, data.cloned());
            match run.started {
                Some(_) => self.machine.running.push(run),
                None => self.machine.extra().queue.push_back(run.into_queued()),
            }
        }
        self.machine.extra().unread =
            (!kinds.is_empty()).then(|| Box::new(Unread { kinds, is_needed: false }));
        self.run_rows.rows = rows;
    }

    /// Whether what has been done to the job has to be done again, with its whole queue read.
    pub fn needs_whole_queue(&self) -> bool {
        let unread = self.machine.extra.as_ref().and_then(|extra| extra.unread.as_ref());
        let is_head = |run: &Firing| self.run_rows.get(run.number).is_some_and(takes_its_turn);
        unread.is_some_and(|unread| unread.is_needed || !self.machine.queue().any(is_head))
    }

    fn trigger_data(&self, firing: &Firing) -> Option<&Payload> {
        self.machine.triggers[self.machine.position(firing)?].trigger.given_data()
    }

    /// Compares the job's runs with their rows. Those that have ended learn whether they have one.
    pub fn write_runs(&mut self, writes: &mut Vec<RunWrite>) -> RunIndex {
        let (read, mut serial) = (&self.run_rows, self.machine.serial);
        writes.extend(read.is_lost.then(|| RunWrite::DeleteAll(self.key())));
        let (mut index, mut kept) = (RunIndex::default(), SmallVec::<[u64; 4]>::new());
        if let Some(unread) = self.machine.extra.as_ref().and_then(|extra| extra.unread.as_ref()) {
            unread.kinds.iter().for_each(|(run, count)| add_count(&mut index.counts, run, *count));
            let waiting = read.rows.iter().filter(|row| row.state.started_at.is_none());
            index.bytes =
                read.index.bytes.saturating_sub(waiting.map(|row| row.data.bytes()).sum());
        }
        // The runs in a row of format 1 are all new to the queue, whatever their numbers.
        let mut last = if read.rows.is_empty() { 0 } else { read.serial };
        let queued = self.machine.queued_runs();
        let queued = queued.map(|run| StoredRun::new(run.firing, run.details.clone(), 0));
        let lane = self.lane();
        let next = lane.as_ref().and_then(|_| Some(self.machine.first_startable()?.1.number));
        for run in self.machine.running.iter().cloned().chain(queued) {
            let (firing, old) = (run.firing, read.get(run.firing.number));
            let mut row = self.row_of(&run, old);
            // Of its runs, those that the job itself would let start wait in its lane.
            if let Some(lane) = &lane {
                let due = match run.started {
                    Some(_) => {
                        run.progress.waits_until().filter(|_| !self.machine.is_held_back(&firing))
                    }
                    None => (next == Some(firing.number)).then(|| {
                        let in_lane = old.filter(|old| old.state.route == lane.name);
                        in_lane.and_then(|old| old.state.wake_at).unwrap_or(self.now.wall)
                    }),
                };
                if due.is_some() {
                    row.state.wake_at = due;
                    row.enter(Some(Arc::clone(lane)));
                }
            }
            if old.is_none() && (firing.is_retry || run.started.is_none()) {
                serial += u64::from(firing.is_retry);
                let place = if firing.is_retry { serial } else { last.max(firing.number) };
                (last, row.position) = (place, Some(place).filter(|at| *at != firing.number));
            }
            if takes_its_turn(&row) {
                add_count(&mut index.counts, &firing, 1);
                index.first =
                    if index.first == 0 { firing.number } else { index.first.min(firing.number) };
            } else {
                index.listed.push(firing.number);
            }
            if run.started.is_none() {
                index.bytes += old.map_or(0, |old| old.data.bytes()).max(row.data.bytes());
            }
            let is_untouched = |fence: &u64| match old {
                Some(old) if old.state == row.state => read.index.untouched.contains(fence),
                old => old.is_none_or(|old| old.state.lease.is_none()),
            };
            index.untouched.extend(run.fence().filter(is_untouched));
            kept.extend(old.map(|_| firing.number));
            match old {
                None => writes.push(RunWrite::Insert(row)),
                Some(old) if old.state != row.state => writes.push(RunWrite::Update(row)),
                Some(_) => {}
            }
        }
        index.counts.sort_by_key(|own| (own.0 as u8, own.1));
        for notice in &mut self.machine.effects.notices {
            if let StoreNotice::Ended(exit) = notice {
                let Some(row) = read.get(exit.record.info().id.number) else { continue };
                let retry = row.position.filter(|_| row.state.flags.contains(RunFlags::RETRY));
                (exit.has_row, exit.retry) = (true, retry.unwrap_or(0));
                kept.push(row.id.number);
            }
        }
        kept.sort_unstable();
        let dropped = read.rows.iter().filter(|row| kept.binary_search(&row.id.number).is_err());
        writes.extend(dropped.map(|row| RunWrite::Delete(row.id)));
        self.machine.serial = serial;
        index
    }

    /// The row has data only if that has yet to be written.
    fn row_of(&self, run: &StoredRun, old: Option<&RunRow>) -> RunRow {
        let (firing, details) = (&run.firing, run.details.as_deref());
        let (data, old_flags) =
            (details.and_then(|own| own.data.as_ref()), old.map(|old| old.state.flags));
        let has_own_data = old_flags.is_some_and(|flags| !flags.contains(RunFlags::TRIGGER_DATA));
        let is_triggers = !has_own_data && data.is_some() && self.trigger_data(firing) == data;
        let handler = match (old, run.flags.contains(RunFlags::ORPHANED)) {
            (Some(old), true) => old.state.handler.clone(),
            _ => self.machine.handler_name().cloned(),
        };
        let mut state = RunColumns {
            route: ANY_NODE.into(),
            handler,
            wake_at: run.lease.map(|lease| lease.until),
            limits: run.lease.and(run.limits.clone()),
            ..run.columns()
        };
        state.flags |= old_flags.unwrap_or_default() - RunFlags::all();
        state.flags.set(RunFlags::TRIGGER_DATA, is_triggers);
        let id = RunId { job: self.key(), number: firing.number };
        let parent = details.and_then(|own| own.parent.as_deref());
        RunRow {
            parent: parent.map(|own| own.run),
            step: parent.map(|own| own.step.clone()),
            definition: details.and_then(|own| RunDefinition::of_nested(&own.metadata)),
            group: self.machine.group().cloned(),
            trigger_key: firing.trigger.map(|key| key.0),
            trigger_id: RunDetails::trigger_id(details).map(Into::into),
            position: old.and_then(|old| old.position),
            data: RunData::new(data.filter(|_| !has_own_data && !is_triggers)),
            state,
            ..RunRow::new(id, firing.arrival.into(), self.id().clone(), firing.slot)
        }
    }
}
