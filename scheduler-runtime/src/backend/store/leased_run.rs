//! How a leased run leaves this node: withdrawn before its handler, or ended.

use super::report::Report;
use super::runs::{Completion, Ended};
use crate::environment::shutdown::ShutdownEffect;
use crate::handler::active_run::ActiveRun;
use crate::handler::record::{Flag, Lease};
use crate::model::outcome::{Outcome, SkipReason};
use crate::state::firing::Ending;
use scheduler_core::internal::{Micros, to_duration};

/// A run that reaches its handler sooner than this doesn't ask whether its job has been paused.
const WORTH_ASKING: Micros = 50_000;

impl ActiveRun {
    /// Why a leased run that middleware has held up should not call its handler after all. If the
    /// store can't say, the lease is leave enough.
    pub(crate) async fn withdrawal_from_store(&self) -> Option<SkipReason> {
        let (fence, node) = (self.lease()?.fence, self.engine()?.stored()?);
        if node.now().steady - self.started.steady < WORTH_ASKING || self.role().is_some() {
            return None;
        }
        let listed = Box::pin(node.find(&[self.entry.as_ref()?.id.clone()])).await.ok()?.pop();
        let Some(listed) = listed else { return Some(SkipReason::Removed) };
        let job = node.read_job(listed.row, listed.is_shared_pause, node.now().wall);
        let run = job.active.iter().find(|run| run.fence() == Some(fence))?;
        let is_held = job.entry.lock().is_held_back(&run.firing);
        run.is_orphaned().then_some(SkipReason::Removed).or(is_held.then_some(SkipReason::Paused))
    }

    /// Ends a leased run on this node. What that comes to is decided when it is written.
    pub(crate) fn hand_back(&self, lease: &Lease, ending: Ending) {
        let Some((entry, node)) =
            self.entry.as_ref().and_then(|own| Some((own, own.engine.stored()?)))
        else {
            return;
        };
        let duration = ending.now.steady - self.started.steady;
        let (output, saved) = self.record().used_extras().map_or((None, None), |mut extras| {
            extras.permit = None;
            (extras.output.clone(), extras.saved.take())
        });
        let mut job = entry.lock();
        job.running.remove(self.firing.number);
        #[cfg(feature = "metrics")]
        crate::environment::metrics::ended(job.label(), to_duration(duration));

        let is_lasting = !self.firing.is_recurring() || lease.attempt > 1;
        let completion = match &ending.outcome {
            _ if ending.shutdown_effect == ShutdownEffect::Abandoned => Completion::Abandoned,
            // A pause withdraws only what the schedule will bring again.
            Outcome::Skipped(SkipReason::Paused) if is_lasting => Completion::Unstarted,
            Outcome::Skipped(SkipReason::Shutdown | SkipReason::Removed) => Completion::Unstarted,
            outcome => {
                let (started, outcome) = (self.started.wall, outcome.clone());
                Completion::Ended(Box::new(Ended {
                    outcome,
                    was_attempted: self.attempts() > 0,
                    is_last: self.record().is(Flag::LastAttempt),
                    started,
                    ended: started + duration,
                    output,
                    saved,
                    chosen: self.role().and_then(|role| role.chosen.lock().take()),
                }))
            }
        };
        // Before the ledger, so that a shutdown which sees the run end also finds its report.
        node.report(Report::end(entry.id.clone(), lease.fence, completion));
        if node.engine.shutdown.has_begun() {
            node.engine.shutdown.record(
                self.finished(ending.outcome, to_duration(duration)),
                ending.shutdown_effect,
            );
        }
    }
}
