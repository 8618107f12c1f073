//! Measuring the [backlog](crate::model::backlog) in memory.

use std::sync::Arc;

use scheduler_core::internal::{Micros, Now};

use super::engine::Engine;
use super::entry::{Entry, Locked};
use super::listing::{TURN, in_turns};
use super::standalone::run::{Phase, StandaloneRun};
use crate::model::backlog::Backlog;
use crate::model::error::Error;
use crate::model::status::WaitsFor;

impl Engine {
    pub async fn backlog(&self) -> Result<Backlog, Error> {
        let (mut backlog, now) = (Backlog::default(), self.clock.sync());
        let visit = |entry: Arc<Entry>| {
            backlog.add(Backlog::of_run(entry.lock().next_attempt_at(now), now.wall));
        };
        in_turns(self.entries()?, visit).await;

        let mut after = None;
        loop {
            let mut last = None;
            for run in self.standalone.0.lock().after(after).take(TURN) {
                backlog.add(Backlog::of_run(run.next_attempt_at(now), now.wall));
                last = Some(run.info.id);
            }
            if last.is_none() {
                return Ok(backlog);
            }
            after = last;
            tokio::task::yield_now().await;
        }
    }
}

impl Locked<'_> {
    fn next_attempt_at(&self, now: Now) -> Option<Micros> {
        let active = self.active_statuses(now).into_iter();
        let retries = active.filter(|run| run.waits_for != Some(WaitsFor::Resume));
        let retries = retries.filter_map(|run| Some(run.next_attempt_at?.timestamp_micros()));
        retries.chain(self.due_at(now, |queued| queued.slot.due)).min()
    }
}

impl StandaloneRun {
    fn next_attempt_at(&self, now: Now) -> Option<Micros> {
        match &self.phase {
            _ if self.is_paused => None,
            Phase::Timed(_) | Phase::Due => Some(self.due_at(now)),
            Phase::Started(control) => control.used_extras()?.progress.waits_until(),
            Phase::Waiting(_) => None,
        }
    }
}
