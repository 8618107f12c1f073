//! Waking the waits whose times have come, and the runs that have been sent signals.

use std::collections::{HashMap, HashSet};

use scheduler_core::internal::Micros;

use super::advance::{lock_workflows, write_workflows};
use super::pending_actions::{ACTIONS_AT_ONCE, ActionRunner, Progress};
use super::steps::StepId;
use crate::backend::store::sql::queue::RunWrite;
use crate::backend::store::sql::signals::DueSignal;
use crate::backend::store::transaction::Changes;
use crate::model::error::Error;
use crate::model::run::RunId;
use crate::workflow::effects::ChildAction;

/// The least and the most time between two looks at a signal whose run has yet to start.
const EARLY_SIGNAL_LOOKS: (Micros, Micros) = (100_000, 3_600_000_000);

/// Why one workflow's run is to be woken.
#[derive(Default)]
struct Due {
    waits: Vec<usize>,
    signals: Vec<DueSignal>,
}

impl ActionRunner<'_> {
    /// Wakes one batch.
    pub(super) async fn wake_waits(&self) -> Result<Progress, Error> {
        let mut session = self.node.store.read().await?;
        let (waits, signals) =
            (session.due_waits(ACTIONS_AT_ONCE), session.due_signals(ACTIONS_AT_ONCE));
        session.finish().await?;
        let (waits, signals) = (session.get(waits).await?, session.get(signals).await?);
        drop(session);
        let is_full = waits.len().max(signals.len()) == ACTIONS_AT_ONCE;
        let mut due = HashMap::<RunId, Due>::new();
        waits.into_iter().for_each(|(run, step)| due.entry(run).or_default().waits.push(step));
        signals.into_iter().for_each(|own| due.entry(own.run).or_default().signals.push(own));

        let (due, mut refused) = (Vec::from_iter(due), 0);
        let mut batches = Vec::from_iter(due.chunks(2 * ACTIONS_AT_ONCE));
        while let Some(batch) = batches.pop() {
            match self.wake(batch).await {
                Ok(actions) => {
                    for (step, action) in actions {
                        refused +=
                            self.defer_if_refused(self.act(step, action).await.map(|()| 0))?;
                    }
                }
                Err(error) if error.row_refusal().is_some() && batch.len() > 1 => {
                    batches.extend(batch.chunks(batch.len().div_ceil(2)));
                }
                Err(error) => refused += self.defer_if_refused(Err(error))?,
            }
        }
        Ok(match () {
            () if is_full && refused < due.len() => Progress::HasMore,
            () if refused > 0 => Progress::Deferred,
            () => Progress::Done,
        })
    }

    /// Returns what is left to do about the children of these runs' steps.
    async fn wake(&self, due: &[(RunId, Due)]) -> Result<Vec<(StepId, ChildAction)>, Error> {
        let (node, runs) = (self.node, Vec::from_iter(due.iter().map(|(run, _)| *run)));
        let (mut session, mut changes) = (node.store.write().await?, Changes::default());
        // A run leaves the queue only once it has its workflow's row, if it ever gets one.
        let signalled = due.iter().filter(|(_, own)| !own.signals.is_empty()).map(|(run, _)| *run);
        let queued = session.find_queued(&Vec::from_iter(signalled));
        let mut workflows = lock_workflows(node, &mut session, runs).await?;
        let clock = session.read_clock();
        let now = session.get(clock).await?.now;
        let queued: HashSet<_> = session.get(queued).await?.iter().map(|row| row.id).collect();

        let places: HashMap<_, _> = workflows.iter().map(|own| own.row.run).zip(0..).collect();
        let (mut seen, mut unwanted) = (Vec::new(), Vec::new());
        for (run, Due { waits, signals }) in due {
            let Some(workflow) = places.get(run).map(|place: &usize| &mut workflows[*place]) else {
                waits
                    .iter()
                    .for_each(|step| changes.stage_wait(RunWrite::Delete(run.of_step(*step))));
                // The step looks for its signal as it begins. This is for one that does so just before a commit.
                let (least, most) = EARLY_SIGNAL_LOOKS;
                let next_look = |own: &DueSignal| now + (now - own.sent_at).clamp(least, most);
                match queued.contains(run) {
                    true => seen.extend(signals.iter().map(|own| (own, Some(next_look(own))))),
                    false => unwanted.extend(signals.first().map(|own| own.run)),
                }
                continue;
            };
            // So that a row which its machine doesn't account for is deleted.
            waits.iter().for_each(|step| _ = workflow.wait_rows.entry(*step).or_default());
            workflow.change(now, |machine| {
                let removed = signals.iter().filter_map(DueSignal::removed_run);
                removed.for_each(|run| machine.lose_nested(run, now));
                machine.wake(now);
            });
            seen.extend(signals.iter().map(|own| (own, None)));
        }
        write_workflows(node, &mut session, &mut workflows, &mut changes).await?;
        seen.iter().for_each(|(_, next_look)| changes.note_action(*next_look));
        session.put_off_signals(&seen);
        session.delete_for_runs("scheduler_signals", &unwanted);
        node.flush(&mut session, &mut changes).await?;
        node.commit_for_caller(session, changes).await?;

        let machines = workflows.iter().filter_map(|workflow| workflow.machine());
        let actions = machines.flat_map(|machine| {
            let run = machine.plan.run.id;
            machine
                .due_actions(now)
                .into_iter()
                .map(move |(step, action)| (StepId { run, step }, action))
        });
        Ok(actions.collect())
    }

    async fn act(&self, step: StepId, action: ChildAction) -> Result<(), Error> {
        match action {
            ChildAction::StartJob { earlier } => self.start_job(step, earlier).await,
            ChildAction::CancelJob(..) | ChildAction::CancelItems(_) => {
                self.cancel_children(step, action).await
            }
            ChildAction::CheckNodes => self.check_nodes(step).await,
        }
    }
}
