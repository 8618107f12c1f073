//! Raising the alerts of stored jobs and runs. An alert is enqueued in the transaction that gives rise to it, so it is
//! neither lost nor raised twice.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use scheduler_core::Scope;
use scheduler_core::internal::Slot;

use crate::backend::store::calls::enqueue::row_for;
use crate::backend::store::format::StoredDefaults;
use crate::backend::store::job::runs::Depth;
use crate::backend::store::sql::locking::Selection;
use crate::backend::store::sql::polling::Urgency;
use crate::backend::store::sql::queue::{RunFlags, RunWrite};
use crate::backend::store::sql::session::Session;
use crate::backend::store::transaction::Changes;
use crate::backend::store::transaction::effects::{HandlerName, RaisedAlert};
use crate::backend::store::{BATCH, StoreNode};
use crate::environment::failures::Duty;
use crate::handler::job::Job;
use crate::model::error::Error;
use crate::state::enqueued::Enqueued;
use crate::support::backoff::Backoff;

/// It refuses nothing, and needs none of the user's code, which shutdown may have let go of.
pub(crate) async fn enqueue_alerts(
    node: &StoreNode,
    session: &mut Session<'_>,
    alerts: Vec<RaisedAlert>,
    changes: &mut Changes,
) -> Result<(), Error> {
    let with_handler = |(own, alert)| Some((node.engine.alert_handler(own)?, alert));
    let alerts = Vec::from_iter(alerts.into_iter().filter_map(with_handler));
    let is_foreign = |name: &str| !node.identity.routes.iter().any(|own| own == name);
    let mut foreign = HashMap::new();
    if alerts.iter().any(|(handler, _)| is_foreign(handler)) {
        let stored = session.handler_defaults();
        let stored = session.get(stored).await?.into_iter().filter(|(name, _)| is_foreign(name));
        foreign
            .extend(stored.filter_map(|(name, json)| Some((name, StoredDefaults::read(&json?)?))));
    }
    for (handler, alert) in alerts {
        let mut job = Job::of_alert(&node.engine.catalog, &handler, &alert, Scope::Cluster);
        _ = node.engine.catalog.resolve(&mut job);
        job.take_defaults(|name| foreign.get(name));
        let now = alert.raised_at().timestamp_micros().min(node.now().wall);
        let (slot, handler) = (Slot { scheduled: now, due: now }, HandlerName(Some(handler)));
        let run = Enqueued { id: job.id, handler, settings: job.settings, slot, deadline: None };
        let mut row = row_for(node, run, RunFlags::empty(), now);
        row.state.wake_at = Some(now);
        changes.stage_row(RunWrite::Insert(row), now);
        changes.tell_others(Urgency::Claim);
    }
    Ok(())
}

/// The loop that finds the jobs which have become overdue. That takes no code, so any node does it for any job.
pub(crate) struct OverdueChecker<'a> {
    pub node: &'a StoreNode,
}

impl OverdueChecker<'_> {
    pub async fn run(self) {
        let (node, alarm) = (self.node, &self.node.overdue_checks);
        let mut backoff = Backoff::new(Duration::from_millis(10), Duration::from_secs(1));
        loop {
            node.wait_until(alarm).await;
            let is_stuck = self.check().await.unwrap_or_else(|error| {
                node.note_failure(Duty::Alerts, "alert", &error);
                true
            });
            if is_stuck {
                tokio::time::sleep(backoff.next()).await;
                alarm.set(node.now().wall);
            } else {
                backoff.reset();
                node.engine.failures.note_success(&Duty::Alerts);
                node.polling.poll_now();
            }
        }
    }

    /// Checks one batch, and returns whether some jobs are due but none could be alerted for. It waits for no job's
    /// row, since the application may hold one for as long as it likes.
    async fn check(&self) -> Result<bool, Error> {
        let node = self.node;
        let mut session = node.store.read().await?;
        let mut ids = session.newly_overdue_jobs(BATCH).await?;
        session.commit().await?;
        if ids.is_empty() {
            return Ok(false);
        }
        ids.sort_unstable();
        let (mut session, mut changes) = (node.store.write().await?, Changes::default());
        let mut batch =
            node.lock(&mut session, Selection::FreeIds(&ids), Depth::HEAD, HashSet::new()).await?;
        for job in &mut batch.jobs {
            if let Some(alert) = job.contain(|job| job.machine.check_overdue(job.now)) {
                let on_failure = job.machine.policy().on_failure.clone();
                job.machine.effects.alerts.push((on_failure, alert));
            }
        }
        node.write(&mut session, batch.jobs, &mut changes).await?;
        let is_stuck = !changes.has_changes;
        node.commit_for_caller(session, changes).await.map(|()| is_stuck)
    }
}
