//! Recovering the runs of jobs and of lanes whose leases have run out. It takes no code and no permit, so
//! any node does it. Any other run is recovered by the claim that finds it.

use crate::backend::store::sql::polling::Urgency;
use crate::backend::store::sql::queue::{RunColumns, RunRow, RunWrite};
use crate::backend::store::sql::queue_search::RunSelection;
use crate::backend::store::transaction::Changes;
use crate::backend::store::transaction::owners::{Locking, RunRef};
use crate::backend::store::{BATCH, StoreNode};
use crate::environment::failures::Duty;
use crate::model::error::Error;

/// The loop that recovers runs.
pub(crate) struct Recoverer<'a> {
    pub node: &'a StoreNode,
}

impl Recoverer<'_> {
    pub async fn run(self) {
        let (node, alarm) = (self.node, &self.node.polling.expiries);
        let mut limit = BATCH;
        while node.engine.shutdown.unless_begun(node.wait_until(alarm)).await.is_some() {
            let result = self.recover(limit).await;
            alarm.note_result(result.as_ref().is_ok_and(|has_changes| *has_changes));
            match result {
                Ok(_) => {
                    limit = BATCH.min(limit * 2);
                    node.engine.failures.note_success(&Duty::Recovery);
                }
                Err(error) => {
                    limit = limit.div_ceil(4);
                    node.note_failure(Duty::Recovery, "recovery", &error);
                }
            }
            node.polling.poll_now();
        }
    }

    /// Returns whether it changed anything.
    async fn recover(&self, limit: usize) -> Result<bool, Error> {
        let node = self.node;
        let (mut session, mut changes) = (node.reserved.write().await?, Changes::default());
        let rows = session.lock_runs(RunSelection::Expired { limit });
        let rows = session.get(rows).await?;
        let runs = Vec::from_iter(rows.iter().map(RunRef::from));
        let mut owners = node.lock_owners(&mut session, &runs, Locking::Skip).await?;
        let leases = Vec::from_iter(rows.iter().filter_map(RunRow::lease));
        let expired = node.expired_among(&mut session, &leases, &owners.context).await?;
        owners.runs.iter_mut().for_each(|run| run.fail_if_unreadable());

        let has_limits = rows.iter().any(|row| row.state.limits.is_some());

        let (set_aside, now) = (owners.set_aside(), owners.context.now);
        for row in
            rows.into_iter().filter(|row| row.kind.is_of_job() && !owners.skipped.contains(&row.id))
        {
            if set_aside.contains(&row.id.job) {
                // It is looked for again when the job's row has been mended.
                let state = RunColumns { wake_at: None, ..row.state.clone() };
                changes.stage_row(RunWrite::Update(RunRow { state, ..row }), now);
            } else if !owners.has_job(row.id.job) {
                changes.stage_row(RunWrite::Delete(row.id), now);
            }
        }
        let recovering = owners.change(node, &mut session, &mut changes, |owner| {
            owner.recover_runs(&expired);
            Vec::<()>::new()
        });
        recovering.await?;
        node.flush(&mut session, &mut changes).await?;
        let has_changes = changes.has_changes;
        if has_changes && has_limits {
            changes.tell_others(Urgency::Lanes);
        }
        // This node may lack the code for what it has recovered.
        node.commit_for_caller(session, changes).await.map(|()| has_changes)
    }
}
