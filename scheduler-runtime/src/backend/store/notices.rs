//! What a transaction has to tell of, once it has committed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use scheduler_core::internal::Micros;
use smol_str::SmolStr;
use tracing::Span;

use super::job::StoredJob;
use super::workflow::steps::StepId;
use super::workflow::{WorkflowChange, WorkflowChangeKind};
use super::{Awaited, StoreNode};
use crate::executor::attempts::announce_retry;
use crate::executor::run_future::log_failure;
use crate::model::event::Event;
use crate::model::history::RunRecord;
use crate::model::outcome::Outcome;
use crate::model::plan::WorkflowPlan;
use crate::model::run::{FinishedRun, RunHandle, RunId, RunInfo};
use crate::state::job::Locked;
use crate::state::notice::{Journal, Notice};

pub(super) enum News {
    Notice(Notice),
    /// A workflow's run has begun. Any other says so itself.
    Started {
        run: RunInfo,
        lateness: Duration,
    },
    Ended(RunRecord),
    /// An attempt has failed on this node, and no other is to follow.
    Failed(RunInfo, Outcome),
    /// A run has failed with its node, which can't say so.
    GivenUp(RunInfo, Outcome),
    StepEnded(FinishedRun),
    Retrying {
        run: RunInfo,
        attempt: u32,
        outcome: Outcome,
        delay: Duration,
    },
    SetAside(String),
}

/// A piece of news, and whose it is.
pub(super) struct Bulletin {
    job: SmolStr,
    /// The value of the metrics' `job` label.
    label: SmolStr,
    news: News,
}

impl Bulletin {
    pub fn of_step(plan: &WorkflowPlan, step: usize, run: FinishedRun) -> Self {
        let label = plan.steps[step].handler.clone().unwrap_or(SmolStr::new_static("step"));
        Self { job: plan.run.job_id.clone(), label, news: News::StepEnded(run) }
    }

    pub fn ended(&self) -> Option<&RunRecord> {
        if let News::Ended(run) = &self.news { Some(run) } else { None }
    }
}

impl StoredJob {
    /// Takes over what the engine's rules have put in the journal.
    pub fn gather_news(&mut self) {
        let take = |journal: &mut Box<Journal>| std::mem::take(&mut journal.notices);
        let (notices, now) = (self.entry.lock().extra().journal.as_mut().map(take), self.now.wall);
        for notice in notices.unwrap_or_default() {
            match notice {
                Notice::TurnedAway(run) => self.tell_of_end(RunRecord::new(run, now, None)),
                Notice::RetryTurnedAway(run) => {
                    self.change_workflow(
                        run.info.id.number,
                        now,
                        WorkflowChangeKind::Close(run.outcome),
                    );
                }
                Notice::Faulted { .. } if !self.is_movable() => {}
                notice => self.news.push(News::Notice(notice)),
            }
        }
    }

    /// A step's end is told by its workflow's run, and is in no history but that.
    pub fn tell_of_end(&mut self, record: RunRecord) {
        let Some(StepId { run, step }) = StepId::parse(self.id()) else {
            return self.news.push(News::Ended(record));
        };
        let (record, chosen) = (Ok(Box::new(record)), self.chosen.take());
        self.moves.push(WorkflowChange {
            run,
            at: self.now.wall,
            kind: WorkflowChangeKind::StepEnded { step, record, chosen },
        });
    }

    pub fn pass_news(self, to: &mut Vec<Bulletin>) {
        to.extend(self.news.into_iter().map(|news| Bulletin {
            job: self.entry.id.clone(),
            label: self.entry.lock().label().into(),
            news,
        }));
    }
}

impl StoreNode {
    /// The commit has happened, so a subscriber that panics must not cut short what follows from it.
    pub(super) fn publish(&self, bulletin: Bulletin) {
        _ = catch_unwind(AssertUnwindSafe(|| self.announce(bulletin)));
    }

    fn announce(&self, Bulletin { job, label, news }: Bulletin) {
        let engine = &self.engine;
        match news {
            News::Notice(notice) => notice.deliver(engine, &job, &label),
            News::Ended(RunRecord { run, lease, ended_at, .. }) => {
                // A workflow's run has no lease, and no flight to log it.
                if lease.is_none() && run.outcome.error().is_some() {
                    log_failure(&Span::none(), &job, None, &run.outcome);
                }
                if run.started_at.is_some() {
                    #[cfg(feature = "metrics")]
                    crate::environment::metrics::count(&label, &run.outcome);
                    engine.events.emit(|| Event::of_end(run.clone()));
                } else {
                    Notice::TurnedAway(run.clone()).deliver(engine, &job, &label);
                }
                // A retry may have been asked for since the commit, and waits for a later end.
                if self.last_ended(run.info.id) != Some(ended_at) || run.duration.is_zero() {
                    self.answer(&run);
                }
            }
            News::Failed(run, outcome) => {
                let (job, step) = (run.job_id(), run.step());
                let span = tracing::info_span!(parent: None, "job", id = job, step, run = %run.id);
                log_failure(&span, job, step, &outcome);
            }
            News::GivenUp(run, outcome) => {
                log_failure(&Span::none(), run.job_id(), run.step(), &outcome);
            }
            News::Started { run, lateness } => {
                engine.events.emit(|| Event::Started { run, lateness })
            }
            News::StepEnded(run) => {
                #[cfg(feature = "metrics")]
                if run.attempts > 0 {
                    crate::environment::metrics::count(&label, &run.outcome);
                }
                engine.events.emit(|| Event::StepFinished(run));
            }
            News::Retrying { run, attempt, outcome, delay } => {
                announce_retry(engine, run, attempt, &outcome, delay);
            }
            News::SetAside(error) => {
                tracing::error!(
                    job = job.as_str(),
                    error,
                    "the job's row can't be read, and is set aside"
                );
                engine.events.emit(|| Event::JobUnreadable { job_id: job.to_string(), error });
            }
        }
    }

    /// When the run ended before, if its retry is awaited here.
    pub(super) fn last_ended(&self, run: RunId) -> Option<Micros> {
        self.awaited.lock().get(&run)?.last_ended
    }

    /// Tells whoever asked for a manual run on this node that it has ended.
    pub(super) fn answer(&self, run: &FinishedRun) {
        if run.info.trigger_id.is_none()
            && let Some(awaited) = self.awaited.lock().remove(&run.info.id)
        {
            _ = awaited.reply.send(run.clone());
        }
    }

    /// Takes over the means of answering the request that `job` has just had.
    pub(super) fn await_run(
        &self,
        job: &Locked<'_>,
        handle: &RunHandle,
        last_ended: Option<Micros>,
    ) {
        let details = job.requests().next_back().and_then(|run| run.details.as_ref());
        if let Some(reply) = details.and_then(|details| details.reply.lock().take()) {
            let run = handle.info.clone();
            self.awaited.lock().insert(run.id, Awaited { run, reply, last_ended });
        }
    }
}
