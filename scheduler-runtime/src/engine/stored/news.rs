//! What a transaction has to tell of, once it has committed.

use std::time::Duration;

use smol_str::SmolStr;

use super::Stored;
use super::job::StoredJob;
use crate::engine::attempt::announce_retry;
use crate::engine::notice::Notice;
use crate::event::Event;
use crate::outcome::Outcome;
use crate::run::{FinishedRun, RunInfo};
use crate::store::RunRecord;

pub(super) enum News {
    Notice(Notice),
    Ended(RunRecord),
    Retrying { run: RunInfo, attempt: u32, outcome: Outcome, delay: Duration },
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
    pub fn ended(&self) -> Option<&RunRecord> {
        if let News::Ended(run) = &self.news { Some(run) } else { None }
    }
}

impl StoredJob {
    /// Takes over what the engine's rules have put in the journal.
    pub fn gather_news(&mut self) {
        let mut job = self.entry.lock();
        let Some(journal) = &mut job.extra().journal else { return };
        let is_movable = self.is_movable();
        for notice in journal.notices.drain(..) {
            self.news.push(match notice {
                Notice::TurnedAway(run) => {
                    News::Ended(RunRecord { run, ended_at: self.now.wall, lease: None })
                }
                Notice::Faulted { .. } if !is_movable => continue,
                notice => News::Notice(notice),
            });
        }
    }

    pub fn pass_news(self, to: &mut Vec<Bulletin>) {
        to.extend(self.news.into_iter().map(|news| Bulletin {
            job: self.entry.id.clone(),
            label: self.entry.lock().label().into(),
            news,
        }));
    }
}

impl Stored {
    pub(super) fn publish(&self, Bulletin { job, label, news }: Bulletin) {
        let engine = &self.engine;
        match news {
            News::Notice(notice) => notice.deliver(engine, &job, &label),
            News::Ended(RunRecord { run, .. }) => {
                if run.started_at.is_some() {
                    #[cfg(feature = "metrics")]
                    crate::metrics::count(&label, &run.outcome);
                    engine.events.emit(|| Event::of_end(run.clone()));
                } else {
                    Notice::TurnedAway(run.clone()).deliver(engine, &job, &label);
                }
                self.answer(&run);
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
                engine.events.emit(|| Event::JobSetAside { job_id: job.to_string(), error });
            }
        }
    }

    /// Tells whoever asked for a manual run on this node that it has ended.
    pub(super) fn answer(&self, run: &FinishedRun) {
        if run.info.trigger_id.is_none()
            && let Some((_, reply)) = self.awaited.lock().remove(&run.info.id)
        {
            _ = reply.send(run.clone());
        }
    }
}
