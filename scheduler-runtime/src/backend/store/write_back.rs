//! From a stored job back to its row.

use super::format::{Definition, Progress, StoredFiring};
use super::job::StoredJob;
use super::notices::StoreNotice;
use super::sql::locking::OWN_ROUTE;
use super::sql::writing::{Alert, Described, Phase, Status, Write};
use super::stored_run::StoredRun;
use super::submission::describe;
use super::workflow::WorkflowChange;
use super::workflow::steps::{StepId, registration_of};
use crate::model::source_object::LONGEST_TIMEOUT;
use scheduler_core::internal::{Micros, Storable, to_micros};
use smol_str::SmolStr;

impl StoredJob {
    pub fn definition(&self) -> Definition {
        let job = &self.machine;
        let handler = job.handler_name().cloned();
        let triggers = job.triggers.iter().map(|active| &active.trigger);
        let definition = describe(handler, self.is_held, job.settings(), triggers);
        Definition { has_middleware: self.has_middleware, ..definition }
    }

    /// What to write, unless nothing has changed.
    pub fn write(&mut self) -> Option<Write> {
        let write = if self.fault.is_none() { self.contain(Self::changes) } else { None };
        let Some(fault) = self.fault.clone() else { return write };
        // A tool may be of an older release than the nodes, which can read the row.
        if self.is_client {
            return None;
        } else if let Some(step) = StepId::parse(self.id()) {
            self.machine.effects.workflow_changes.push(WorkflowChange::lost(
                step,
                self.now.wall,
                &fault,
            ));
            return Some(Write::Delete(self.row.as_ref()?.place.clone()));
        }
        let place = self.row.as_ref().filter(|row| !row.is_set_aside)?.place.clone();
        self.machine.effects.notices.push(StoreNotice::SetAside(fault));
        Some(Write::SetAside(place))
    }

    fn changes(&mut self) -> Option<Write> {
        let job = &mut self.machine;
        let is_spent_step = job.role().is_some() && job.waiting() == 0;
        if (!job.exists() || is_spent_step) && job.running.is_empty() && job.binding().is_none() {
            return Some(Write::Delete(self.row.as_ref()?.place.clone()));
        }
        for (key, read) in &self.unmovable {
            if let Some(active) = job.triggers.iter_mut().find(|active| active.key == *key) {
                self.is_unmoved |= std::mem::replace(&mut active.cursor, *read) != *read;
            }
        }
        let row = self.row.as_ref();
        let status = self.status(row.and_then(|row| row.wake_at));
        let Some(row) = row else {
            let (id, described) = (self.id().clone(), self.described());
            return Some(Write::Insert { id, key: self.key(), described, status });
        };
        let described = (self.is_redefined && self.exists()).then(|| self.described());
        let place = row.place.clone();
        let is_lease_end = |run: &StoredRun| run.is_leased() && Some(run.until()) == status.wake_at;
        if self.has_had_turn
            && status.alert.map(Alert::word) == row.alert.as_deref()
            && self.machine.running.iter().any(is_lease_end)
        {
            return Some(Write::Quiet { place, status });
        }
        let is_same = !row.is_set_aside
            && (status.wake_at, &*status.progress) == (row.wake_at, row.progress())
            && described.as_ref().is_none_or(|new| new.definition == row.definition());
        (!is_same).then_some(Write::Update { place, key: self.key(), described, status })
    }

    fn described(&self) -> Described {
        let (job, definition) = (&self.machine, self.definition());
        // Starting a workflow takes no code. It is left to the nodes that can run its first step.
        let first_step = definition.steps.first().and_then(|step| step.handler.as_ref());
        let route = definition.handler.as_ref().or(first_step).filter(|_| !self.is_held);
        Described {
            route: route.cloned().unwrap_or(OWN_ROUTE.into()),
            registration: self.registration().filter(|_| self.is_held),
            declaration: self.declarations.last().copied(),
            is_exact: job.triggers.iter().any(|active| active.trigger.is_custom()),
            followed: job.binding().map(|binding| (binding.version, binding.template_hash)),
            definition: to_json(&definition),
            handler: definition.handler,
            group: definition.group,
        }
    }

    fn status(&self, last_wake_at: Option<Micros>) -> Status {
        let (job, now) = (&self.machine, self.now.wall);
        let phase = if job.exists() { Phase::Active(job.activity()) } else { Phase::Removed };
        let since = last_wake_at.filter(|_| !self.has_had_turn).map_or(now, |last| last.min(now));
        let slots = job.due_at(self.now, |_| since).into_iter();
        let slots = slots.chain((self.is_unmoved && !job.is_paused()).then_some(now));
        // A job that is only now joining a paused group is hidden from a resume that is under way.
        let slots = slots.chain((self.is_redefined && job.pauses.shared).then_some(now));
        let is_timed = |run: &&StoredRun| {
            run.is_leased() || (run.is_waiting() && !job.is_held_back(&run.firing))
        };
        let runs = self.machine.running.iter().filter(is_timed);
        let leases = self.machine.running.iter().map(|run| run.until());
        let progress = Progress {
            serial: job.serial,
            cursors: job
                .triggers
                .iter()
                .map(|active| (active.key.0, active.cursor.into()))
                .collect(),
            unmoved: self.is_unmoved,
            removed: !job.exists(),
            removed_serial: job.extra.as_ref().map_or(0, |extra| extra.removed_serial),
            paused: job.pauses.own,
            shared_pause: job.pauses.shared,
            declarations: self.declarations.clone(),
            saved: job.extra.as_ref().and_then(|extra| extra.saved.clone()),
            waiting: job
                .queued_runs()
                .map(|run| StoredFiring::new(&run.firing, run.details.as_deref()))
                .collect(),
            active: self.machine.running.iter().map(StoredRun::stored).collect(),
            stats: job.job_stats().into(),
            binding: job.binding().map(Into::into),
        };
        let is_cancelling =
            self.machine.running.iter().any(|run| run.is_leased() && run.is_cancelling);
        let is_orchestrating = self.machine.running.iter().any(|run| run.is_orchestrating());
        let finished_at = match job.binding() {
            // However short the retention, no reading that began before this is still to come.
            Some(binding) => {
                (!job.exists() && !binding.is_owing()).then(|| now + to_micros(LONGEST_TIMEOUT))
            }
            None if !job.exists() => (!is_orchestrating).then_some(now),
            // A pause or a resume leaves a finished job's retention running.
            None => job.is_spent().then(|| {
                let row = self.row.as_ref().filter(|_| !self.is_redefined);
                row.and_then(|row| row.finished_at).unwrap_or(now)
            }),
        };
        let is_failing = job.exists() && job.is_failing();
        Status {
            is_failing,
            phase,
            is_paused: job.pauses.own,
            alert: (is_cancelling.then_some(Alert::Cancelling))
                .or(job.unmarked_plan().map(|_| Alert::Unmarked))
                .or(is_failing.then_some(Alert::Failing)),
            wake_at: slots.chain(runs.map(|run| run.until())).min(),
            finished_at: finished_at.map(|at| leases.fold(at, Micros::max)),
            progress: to_json(&progress),
        }
    }
}

impl StoredJob {
    /// The name under which nodes hold a step's code.
    pub(super) fn registration(&self) -> Option<SmolStr> {
        let info = &self.machine.role()?.info;
        Some(registration_of(info.job_id(), info.step()?))
    }
}

/// The stored types have no map whose keys aren't text, so this can't fail.
pub(super) fn to_json(stored: &impl serde::Serialize) -> String {
    let mut json = Vec::with_capacity(384);
    _ = serde_json::to_writer(&mut json, stored);
    String::from_utf8(json).unwrap_or_default()
}
