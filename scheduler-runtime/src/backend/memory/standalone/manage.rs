//! The calls that put runs in the queue, and those that hold them back or take them out.

use std::sync::Arc;

use scheduler_core::internal::Now;
use smol_str::SmolStr;

use super::end::Unreported;
use super::queue::RunQueue;
use super::run::{Kind, Phase, StandaloneRun, Work};
use crate::backend::memory::engine::Engine;
use crate::backend::memory::manage::prepare_job;
use crate::backend::memory::registry::Registry;
use crate::environment::run_control::{Flag, RunControl};
use crate::handler::job::Job;
use crate::model::error::Error;
use crate::model::outcome::{CancelReason, Outcome, SkipReason};
use crate::model::run::{RunHandle, RunId, RunInfo};
use crate::state::enqueued::Enqueued;
use crate::state::run::Firing;
use crate::support::panics::drop_contained;

/// What a call on a group or on the whole scheduler has done to enqueued runs.
#[derive(Default)]
pub(crate) struct Affected {
    pub withdrawn: Vec<Unreported>,
    /// The runs that had been let through, but hadn't begun.
    pub starting: Vec<Arc<RunControl>>,
}

impl Engine {
    /// Enqueues all of the jobs or none, and returns their handles in order.
    pub fn enqueue(self: &Arc<Self>, jobs: Vec<Job>) -> Result<Vec<RunHandle>, Error> {
        let (services, now) = (self.services()?, self.clock.sync());
        let prepare = |job: Job| {
            let kind = if job.is_anonymous { Kind::Anonymous } else { Kind::Unique };
            let job = prepare_job(job, &services, self.zone, now).map_err(Error::faults)?;
            let new = Enqueued::new(job, self.zone, now)?;
            let id = self.enqueued_run_id(now.wall);
            let (info, firing) = (new.info(id), new.firing(id));
            let work = Work { handler: new.handler, settings: new.settings, kind };
            let mut run = StandaloneRun::new(info, firing, work);
            if let Some(deadline) = new.deadline.filter(|at| now.wall_of(*at) > now.wall) {
                run.phase = Phase::Timed(deadline);
            }
            Ok(run)
        };
        let runs = jobs.into_iter().map(prepare).collect::<Result<Vec<_>, Error>>()?;
        let mut duplicates = Vec::new();
        let registry = self.open_registry()?;
        let handles = self.change_queue(|queue| {
            let admit = |run: StandaloneRun| match holder_of_id(queue, &run) {
                Some(first) => {
                    duplicates.push(run.work);
                    RunHandle { is_duplicate: true, ..first.handle() }
                }
                None => self.admit(queue, &registry, run),
            };
            runs.into_iter().map(admit).collect()
        });
        drop(registry);
        duplicates.into_iter().for_each(drop_contained);
        Ok(handles)
    }

    /// Enqueues a run again, after it has ended. `admit` may refuse it, under the lock that its ends take.
    pub fn enqueue_retry(
        self: &Arc<Self>,
        registry: &Registry,
        info: &RunInfo,
        work: &Work,
        admit: impl FnOnce() -> Result<(), Error>,
    ) -> Result<RunHandle, Error> {
        let firing = Firing::within(info, info.id.number, self.clock.sync());
        let firing = Firing { is_retry: true, ..firing };
        let run = StandaloneRun::new(info.clone(), firing, work.clone());
        self.change_queue(|queue| match holder_of_id(queue, &run).map(|other| other.info.id) {
            Some(other) if other != info.id => Err(Error::id_taken_from_retry(info, other)),
            _ if queue.get(info.id).is_some() => Err(Error::retry_refused(info.id, None)),
            _ => admit().map(|()| self.admit(queue, registry, run)),
        })
    }

    /// Queues a step that its workflow has released.
    pub fn enqueue_step(self: &Arc<Self>, info: RunInfo, work: Work) -> RunHandle {
        let firing = Firing::within(&info, info.id.number, self.clock.sync());
        let mut run = StandaloneRun::new(info, firing, work);
        let handle = run.handle();
        self.change_queue(|queue| queue.insert(run));
        handle
    }

    fn admit(
        &self,
        queue: &mut RunQueue,
        registry: &Registry,
        mut run: StandaloneRun,
    ) -> RunHandle {
        run.is_paused = registry.pauses(run.work.group());
        let queued = matches!(run.phase, Phase::Due)
            && (self.is_full() || run.work.full_key(&self.limiter).is_some());
        let handle = RunHandle { queued, ..run.handle() };
        queue.insert(run);
        handle
    }

    /// Cancels those of these runs that haven't ended, and returns whether there were any. None of
    /// them can start meanwhile, in the room that another leaves.
    pub fn cancel_standalone(&self, runs: &[RunId]) -> bool {
        let (mut queue, now) = (self.standalone.0.lock(), self.clock.sync());
        let (mut withdrawn, mut has_asked) = (Vec::new(), false);
        for &run in runs {
            match queue.get(run).map(|run| &run.phase) {
                Some(Phase::Started(control)) => control.stop(Flag::CANCEL_REQUESTED),
                Some(Phase::Waiting(wait)) => wait.token.cancel(),
                _ => {
                    let outcome = Outcome::Cancelled(CancelReason::Requested);
                    withdrawn.extend(self.end_unstarted(&mut queue, run, outcome, now.wall));
                    continue;
                }
            }
            has_asked = true;
        }
        drop(queue);
        let has_found = has_asked || !withdrawn.is_empty();
        self.report_standalone(withdrawn);
        has_found
    }

    /// Brings the enqueued runs of a group, or all of them, in line with the registry's pauses.
    pub fn apply_pauses(self: &Arc<Self>, registry: &Registry, group: Option<&str>) -> Affected {
        self.change_queue(|queue| {
            let mut affected = Affected::default();
            let mut changes = Vec::new();
            for run in enqueued_runs(queue, group) {
                let is_paused = registry.pauses(run.work.group());
                changes.extend((is_paused != run.is_paused).then_some((run.info.id, is_paused)));
                run.control().inspect(|control| affected.signal(control));
            }
            changes.into_iter().for_each(|(run, is_paused)| queue.set_paused(run, is_paused));
            // Runs that came due during the pause take their places among those that were due before.
            queue.release(self.clock.sync());
            affected
        })
    }

    /// Skips a group's enqueued runs that wait. Those that have started carry on, but aren't retried.
    pub fn remove_enqueued(&self, group: Option<&str>, now: Now) -> Affected {
        let (mut queue, mut affected) = (self.standalone.0.lock(), Affected::default());
        let mut waiting = Vec::new();
        for run in enqueued_runs(&queue, group) {
            match run.control() {
                Some(control) => {
                    control.set(Flag::ORPHANED, true);
                    affected.signal(control);
                }
                None => waiting.push(run.info.id),
            }
        }
        affected.withdrawn = self.skip(&mut queue, waiting, &SkipReason::Removed, now);
        affected
    }

    /// Skips the runs that wait, and enters the others in the shutdown ledger.
    pub fn stop_standalone(&self, now: Now) {
        let mut queue = self.standalone.0.lock();
        let withdrawn = self.skip_all(&mut queue, now);
        for run in queue.after(None) {
            run.control().inspect(|control| self.shutdown.enter(run.info.clone(), control));
        }
        drop(queue);
        self.report_standalone(withdrawn);
    }

    /// Skips the runs that wait, and forgets the others. Their callers hear that they are lost.
    pub fn clear_standalone(&self, now: Now) {
        let mut queue = self.standalone.0.lock();
        let (withdrawn, rest) = (self.skip_all(&mut queue, now), std::mem::take(&mut *queue));
        drop(queue);
        self.report_standalone(withdrawn);
        rest.into_runs().for_each(drop_contained);
        self.ended.clear();
    }

    fn skip_all(&self, queue: &mut RunQueue, now: Now) -> Vec<Unreported> {
        let all = queue.after(None).map(|run| run.info.id).collect();
        self.skip(queue, all, &SkipReason::Shutdown, now)
    }

    /// Skips these runs, but for those that have started.
    pub fn skip_standalone(&self, runs: Vec<RunId>, reason: &SkipReason) {
        let withdrawn = self.skip(&mut self.standalone.0.lock(), runs, reason, self.clock.sync());
        self.report_standalone(withdrawn);
    }

    fn skip(
        &self,
        queue: &mut RunQueue,
        runs: Vec<RunId>,
        reason: &SkipReason,
        now: Now,
    ) -> Vec<Unreported> {
        let skip = |run| self.end_unstarted(queue, run, Outcome::Skipped(reason.clone()), now.wall);
        runs.into_iter().filter_map(skip).collect()
    }
}

impl Affected {
    /// Has a run that waits for its next attempt look again at whether it may make one.
    fn signal(&mut self, control: &Arc<RunControl>) {
        control.note_job_change();
        self.starting.extend((!control.is(Flag::BEGUN)).then(|| Arc::clone(control)));
    }
}

/// The run that makes `new` a duplicate.
fn holder_of_id<'a>(queue: &'a mut RunQueue, new: &StandaloneRun) -> Option<&'a mut StandaloneRun> {
    matches!(new.work.kind, Kind::Unique).then(|| queue.holder_of(&new.info.job_id))?
}

fn enqueued_runs<'a>(
    queue: &'a RunQueue,
    group: Option<&'a str>,
) -> impl Iterator<Item = &'a StandaloneRun> {
    queue.after(None).filter(move |run| {
        !run.work.is_step() && (group.is_none() || group == run.work.group().map(SmolStr::as_str))
    })
}
