//! A stored job as the owner of its runs.

use std::sync::Arc;

use scheduler_core::internal::{Micros, Now, merge_data};
use smol_str::SmolStr;

use super::StoredJob;
use crate::backend::store::run::StoredRun;
use crate::backend::store::run::lifecycle::{Leased, RunOwner, Terms};
use crate::backend::store::run::route::route;
use crate::backend::store::sql::lanes::StoredLane;
use crate::backend::store::transaction::effects::StoreEffects;
use crate::backend::store::transaction::owners::RunRef;
use crate::backend::store::workflow::steps::WorkflowInput;
use crate::model::history::RunRecord;
use crate::model::plan::StepResults;
use crate::model::run::{RunId, RunInfo};
use crate::model::settings::Settings;
use crate::state::job::{JobMachine, JobRecord};
use crate::state::lane::Lane;
use crate::state::run::{Firing, RunEnd};
use crate::state::timing::Timing;

impl StoredJob {
    pub fn as_owner(&mut self) -> &mut dyn RunOwner {
        self
    }

    pub fn run_ref(&self, position: usize) -> RunRef {
        let id = RunId { job: self.key(), number: self.machine.running[position].firing.number };
        RunRef { id, job: Some(self.id().clone()) }
    }

    pub fn is_workflow(&self) -> bool {
        self.machine.settings().is_workflow()
    }

    pub fn route(&self) -> SmolStr {
        route(self.machine.handler_name(), self.machine.settings().step_list(), self.is_held)
    }

    /// The lane in which its runs wait once they may start, if they need one.
    pub fn lane(&self) -> Option<Arc<StoredLane>> {
        let lane = Lane::new(Some(&self.route()), self.machine.settings.as_deref()?);
        StoredLane::new(lane, self.is_held.then(|| self.id()))
    }

    /// Begins an attempt at up to `most` of the runs that can have one.
    pub fn lease_runs(&mut self, most: usize, terms: &mut Terms<'_>) -> Vec<Leased> {
        let (job, now) = (&mut self.machine, self.now);
        let is_ready = |run: &StoredRun| {
            run.progress.waits_until().is_some_and(|at| at <= now.wall)
                && !job.is_held_back(&run.firing)
        };
        let mut ready: Vec<_> =
            (0..job.running.len()).filter(|at| is_ready(&job.running[*at])).take(most).collect();
        job.running.reserve_exact(1);
        while ready.len() < most
            && let Some(run) = job.start_next(now)
        {
            ready.push(job.running.len());
            job.running.push(StoredRun::new(run.firing, run.details, now.wall));
        }
        self.has_had_turn = !ready.is_empty();
        ready.into_iter().filter_map(|run| self.as_owner().begin_attempt(run, terms)).collect()
    }
}

impl RunOwner for StoredJob {
    fn now(&self) -> Micros {
        self.now.wall
    }

    fn runs(&self) -> &[StoredRun] {
        &self.machine.running
    }

    fn parts(&mut self) -> (&mut [StoredRun], &Settings, &mut StoreEffects) {
        let JobMachine { record, effects } = &mut self.machine;
        let JobRecord { running, settings, .. } = &mut **record;
        (running, Settings::or_default(settings), effects)
    }

    fn info(&self, position: usize) -> RunInfo {
        let run = &self.machine.running[position];
        self.machine.job_ref().info_of(&run.firing, run.details.as_deref())
    }

    fn label(&self) -> &str {
        self.machine.label(self.id())
    }

    fn timing(&self, position: usize) -> Timing {
        let (job, run) = (&self.machine, &self.machine.running[position]);
        Timing::new(job.trigger_of(&run.firing, run.details.as_deref()), job.effects.zone)
    }

    fn workflow_input(&self, position: usize) -> WorkflowInput {
        let details = self.machine.running[position].details.as_ref();
        let over = details.and_then(|details| details.data.as_deref());
        let data = merge_data(self.machine.data().map(|data| &**data), over).into_owned();
        let data = (!data.is_null()).then(|| data.into());
        let is_held =
            if self.machine.settings().is_broadcast() { self.is_held } else { self.has_middleware };
        WorkflowInput {
            data,
            handler: self.machine.handler_name().cloned(),
            is_held,
            enqueued: None,
        }
    }

    fn request_cancel(&mut self, number: u64) -> bool {
        self.machine.cancel(number, self.now)
    }

    fn take_slots(&mut self, now: Micros) {
        if self.is_movable() && !self.machine.is_paused() {
            let mut due: Vec<_> = (self.machine.triggers.iter().enumerate())
                .filter_map(|(index, active)| Some((active.cursor.deadline()?.at, index)))
                .filter(|(at, _)| *at <= now)
                .collect();
            due.sort_unstable();
            for (_, index) in due {
                self.machine.fire(index, Now { wall: now, steady: now });
            }
        }
    }

    fn take_run(&mut self, position: usize) -> StoredRun {
        self.machine.running.remove(position)
    }

    fn note_end(&mut self, firing: &Firing, mut end: RunEnd, record: RunRecord, _: StepResults) {
        self.machine.end_run(firing, &mut end, record.ended_at, self.now);
        let JobMachine { record: job, effects } = &mut self.machine;
        effects.record_end(job, firing, record);
    }
}
