//! Locking the runs of some lanes, and picking those that start.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use scheduler_core::internal::LimitKey;
use smol_str::SmolStr;

use super::{LaneClaim, Picked};
use crate::backend::store::BATCH;
use crate::backend::store::loops::leasing::{FromLanes, Rows, take_paused};
use crate::backend::store::sql::fences;
use crate::backend::store::sql::lanes::{self, LaneEntry, Turn};
use crate::backend::store::sql::locking::{Selection, keep_within_budget};
use crate::backend::store::sql::queue::RunRow;
use crate::backend::store::sql::queue_search::RunSelection;
use crate::backend::store::sql::session::Session;
use crate::backend::store::transaction::reading::groups_of;
use crate::model::error::Error;

/// How many runs one claim starts under a rate, at most, so that the last starts soon after it is counted.
const PACED_AT_ONCE: usize = 128;

impl LaneClaim<'_> {
    pub(super) async fn lock_runs(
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
        let mut except = self.node.refused.passed_over(self.asked_at);
        except.extend_from_slice(&self.memory.passed_over);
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
            let usable = HashSet::<_>::from_iter(
                jobs.iter().filter(|row| !row.is_set_aside).map(|row| &row.id),
            );
            self.outcome.unusable.extend(ids.into_iter().filter(|id| !usable.contains(id)));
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
}
