//! What any node does now and then: retention, and finishing what others left undone.

use std::time::Duration;

use scheduler_core::internal::{Micros, to_micros};

use super::{BATCH, StoreNode};
use crate::environment::failures::Duty;
use crate::model::error::Error;
use crate::support::backoff::Backoff;

const LONGEST_INTERVAL: Duration = Duration::from_secs(60);

/// How long a silent node stays on record. One that comes back later enrols again.
const NODE_KEPT: Micros = 3_600_000_000;

/// How many rows one transaction deletes.
const EXPIRED_AT_ONCE: usize = 4 * BATCH;

/// The same for workflows' runs, each of which may have a thousand rows.
const WORKFLOWS_AT_ONCE: usize = 64;

impl StoreNode {
    pub(super) async fn keep_maintaining(&self, started_at: Micros) {
        let interval = (self.store.retention / 2).min(LONGEST_INTERVAL);
        let interval = interval.max(self.store.poll_interval);
        let mut next_expiry = tokio::time::Instant::now();
        let mut retry = Backoff::new(Duration::from_secs(1), interval);
        loop {
            let (duty, result) = tokio::select! {
                () = tokio::time::sleep_until(next_expiry) => {
                    let result = self.expire().await;
                    if result.is_ok() {
                        retry.reset();
                    }
                    let wait = if result.is_ok() { interval } else { retry.next() };
                    next_expiry = tokio::time::Instant::now() + wait;
                    (Duty::Retention, result)
                }
                () = self.needs_maintenance.notified() => (Duty::Upkeep, self.repair(started_at).await),
            };
            match result {
                Ok(()) => self.engine.failures.note_success(&duty),
                Err(error) => {
                    self.log_store_error("upkeep", &error);
                    self.engine.failures.note_failure(duty, error);
                }
            }
        }
    }

    async fn expire(&self) -> Result<(), Error> {
        let now = self.now().wall;
        let before = now - to_micros(self.store.retention);
        loop {
            let mut session = self.store.write().await?;
            let jobs = session.expire_jobs(before, EXPIRED_AT_ONCE).await?;
            let runs = session.expire_runs(before, EXPIRED_AT_ONCE).await?;
            let workflows = session.expire_workflows(before, WORKFLOWS_AT_ONCE).await?;
            let is_done = jobs.max(runs) < EXPIRED_AT_ONCE && workflows < WORKFLOWS_AT_ONCE;
            if is_done {
                session.forget_nodes(None, now - NODE_KEPT).await?;
                session.forget_statistics().await?;
            }
            session.commit().await?;
            if is_done {
                return self.prune_registrations().await;
            }
        }
    }

    async fn repair(&self, started_at: Micros) -> Result<(), Error> {
        let mut session = self.store.write().await?;
        if !session.is_registered(self.identity.id).await? {
            self.register_node(&mut session, Some(started_at)).await?;
        }
        let takeovers = session.takeovers(self.identity.id).await?;
        let lifted = session.lifted_pauses().await?;
        session.commit().await?;

        self.reconcile(takeovers.into_iter().collect()).await?;
        for (group, lifted_at) in lifted {
            self.finish_resume(&group, lifted_at).await?;
        }
        Ok(())
    }
}
