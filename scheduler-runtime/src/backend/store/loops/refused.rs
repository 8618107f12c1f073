//! Rows that the database refuses, for a constraint or a trigger of its owner's, for instance.
//!
//! Writes go in batches, and one such row fails its whole batch. So a batch that is refused is
//! halved until the row is alone, and that row is then tried apart from all others.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use scheduler_core::internal::Micros;
use smol_str::SmolStr;
use tokio::sync::Notify;

use super::report::{Report, Reporter};
use crate::backend::store::BATCH;
use crate::backend::store::run::Results;
use crate::backend::store::run::lifecycle::{Ended, LeaseEnd};
use crate::backend::store::transaction::owners::Locking;
use crate::environment::failures::Duty;
use crate::model::error::Error;
use crate::model::outcome::{Outcome, SkipReason};
use crate::support::backoff::Backoff;

/// How long claims pass over a job after a write for it was refused.
const PASSED_OVER: Micros = 2_000_000;

#[derive(Default)]
pub(crate) struct Refused {
    /// Those that may still hold a sound report come first.
    batches: Mutex<VecDeque<Vec<Report>>>,
    added: Notify,
    /// Until when claims pass over each job, on the monotonic clock.
    jobs: Mutex<HashMap<SmolStr, Micros>>,
}

impl Refused {
    pub fn add_batch(&self, reports: Vec<Report>) {
        self.batches.lock().push_front(reports);
        self.added.notify_one();
    }

    /// Returns `false` if there are so many that the database must be refusing all.
    pub fn pass_over(&self, job: SmolStr, now: Micros) -> bool {
        let mut jobs = self.jobs.lock();
        let has_room = jobs.len() < BATCH || jobs.contains_key(&job);
        jobs.extend(has_room.then_some((job, now + PASSED_OVER)));
        has_room
    }

    pub fn passed_over(&self, now: Micros) -> Vec<SmolStr> {
        self.jobs
            .lock()
            .iter()
            .filter(|(_, until)| **until > now)
            .map(|(id, _)| id.clone())
            .collect()
    }

    /// Forgets the jobs that were no longer passed over at `now`, and returns whether that was all.
    pub fn forget_jobs(&self, now: Micros) -> bool {
        let mut jobs = self.jobs.lock();
        jobs.retain(|_, until| *until > now);
        jobs.is_empty()
    }
}

impl Reporter<'_> {
    pub(crate) async fn write_refused_reports(&self) {
        let refused = &self.node.refused;
        let mut backoff = Backoff::new(Duration::from_millis(10), Duration::from_secs(1));
        loop {
            let Some(mut reports) = refused.batches.lock().pop_front() else {
                self.node.engine.failures.note_success(&Duty::RefusedOutcomes);
                backoff.reset();
                refused.added.notified().await;
                continue;
            };
            match self.write_or_simplify(&mut reports).await {
                // What is left waits only for a row's lock.
                Ok(()) => self.node.outbox.defer(reports),
                Err(error) if error.row_refusal().is_some() && reports.len() > 1 => {
                    let rest = reports.split_off(reports.len() / 2);
                    refused.batches.lock().push_front(rest);
                    refused.batches.lock().push_front(reports);
                }
                Err(error) => {
                    if let [report] = &reports[..] {
                        refused.pass_over(report.grant.info.job_id.clone(), self.node.now().steady);
                    }
                    refused.batches.lock().push_back(reports);
                    self.node.note_failure(Duty::RefusedOutcomes, "report", &error);
                    _ = tokio::time::timeout(backoff.next(), refused.added.notified()).await;
                }
            }
        }
    }

    /// A lone report that is refused is tried without the user's texts. Until it is written, its run
    /// counts as active and holds up the job's next.
    async fn write_or_simplify(&self, reports: &mut Vec<Report>) -> Result<(), Error> {
        let Err(error) = self.write_batch(reports, Locking::Skip).await else { return Ok(()) };
        let ([report], Some(why)) = (&mut reports[..], error.row_refusal()) else {
            return Err(error);
        };
        let LeaseEnd::Ended(ended) = &report.end else { return Err(error) };
        let (Some(simple), outcome) = (without_texts(ended, why), ended.outcome.to_string()) else {
            return Err(error);
        };
        let mut simplified = vec![Report::new(Arc::clone(&report.grant), LeaseEnd::Ended(simple))];
        simplified[0].is_in_doubt = report.is_in_doubt;
        let result = self.write_batch(&mut simplified, Locking::Skip).await;
        report.is_in_doubt |= simplified.iter().any(|own| own.is_in_doubt);
        if result.is_ok() && simplified.is_empty() {
            let (job, error) = (report.grant.info.job_id(), error.to_string());
            tracing::error!(
                job,
                outcome,
                error,
                "the store refused an attempt's error, output or saved data"
            );
            reports.clear();
        }
        result.map_err(|_| error)
    }
}

/// `None` if it has no text to leave out. A success whose results are lost becomes a failure, and
/// isn't retried, as its work is done.
fn without_texts(ended: &Ended, why: &str) -> Option<Box<Ended>> {
    let why = why.replace(|letter: char| !letter.is_ascii(), "?");
    let note = |what| format!("the attempt {what}, but the store refused to keep that: {why}");
    let has_results = ended.results.output.is_some() || ended.results.saved.is_some();
    let outcome = match &ended.outcome {
        Outcome::Succeeded if has_results => Outcome::failed(note("succeeded")),
        Outcome::Failed(_) => Outcome::failed(note("failed")),
        Outcome::Panicked(_) => Outcome::failed(note("panicked")),
        Outcome::Skipped(SkipReason::Vetoed(_)) => Outcome::vetoed(note("was vetoed")),
        outcome if has_results => outcome.clone(),
        _ => return None,
    };
    let is_last = ended.is_last || !ended.outcome.is_worth_retrying();
    Some(Box::new(Ended { outcome, is_last, results: Results::default(), ..*ended }))
}
