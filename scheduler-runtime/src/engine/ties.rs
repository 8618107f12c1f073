//! One source's jobs in memory.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use smol_str::SmolStr;

use super::Engine;
use super::entry::Entry;
use super::prepared::Prepared;
use super::tie::{Reading, Response, Seen, Sighting, Stamp, Step, Survey, Terms};
use crate::error::Error;
use crate::job::Settings;
use crate::listing::TURN;
use crate::source::{HandledPlan, split};

/// How many objects that are gone are remembered.
const GONE_KEPT: usize = 10_000;

/// Only its source's one task uses it.
pub(crate) struct Ties {
    engine: Arc<Engine>,
    source: SmolStr,
    stamps: AtomicU64,
    gone: Mutex<Gone>,
}

#[derive(Default)]
struct Gone {
    /// Oldest first, each with the stamp that its tie had then.
    entries: VecDeque<(Arc<Entry>, Stamp)>,
    /// The highest stamp of any tie that has been forgotten.
    forgotten: Stamp,
}

impl Ties {
    pub fn new(engine: Arc<Engine>, source: SmolStr) -> Self {
        Self { engine, source, stamps: 1.into(), gone: Mutex::default() }
    }

    pub fn stamp(&self) -> Stamp {
        Stamp(self.stamps.fetch_add(1, SeqCst))
    }

    pub async fn survey(&self) -> Result<Survey, Error> {
        let mut entries = self.engine.entries()?;
        // A map that grew as it was filled would take a long turn to do so.
        let mut survey = Survey::default();
        survey.versions.reserve(entries.len());
        while !entries.is_empty() {
            for entry in entries.drain(entries.len().saturating_sub(TURN)..) {
                let (source, object) = split(&entry.id);
                let job = (source == self.source).then(|| entry.lock());
                let Some((job, tie)) = job.as_ref().and_then(|job| Some((job, job.tie()?))) else {
                    continue;
                };
                if !tie.is_gone {
                    survey.versions.insert(object.into(), job.exists().then_some(tie.version));
                }
                survey.unmarked.extend(job.unmarked_plan().map(|plan| plan.job_id));
            }
            tokio::task::yield_now().await;
        }
        Ok(survey)
    }

    pub fn apply(&self, one: Sighting, reading: Reading) -> Result<(SmolStr, Response), Error> {
        let (Sighting { job_id, seen }, engine) = (one, &self.engine);
        let (terms, now) = (Terms { reading, stamp: self.stamp(), recipe: 0 }, engine.clock.sync());
        let new = match &seen {
            Seen::Live(_, job) => {
                match Prepared::new(job.clone(), &*engine.services()?, engine.zone, now) {
                    Ok(new) => Some(new),
                    Err(faults) => return Ok((job_id, seen.refused(Error::faults(faults)))),
                }
            }
            Seen::Deleted(_) | Seen::Absent => None,
        };
        let may_be_forgotten = reading.began < self.gone.lock().forgotten;

        let mut registry = engine.open_registry()?;
        let entry = registry.get_or_create(engine, engine.hash(&job_id), &job_id);
        let mut job = entry.lock();
        let group = new.as_ref().and_then(|new| Settings::or_default(&new.settings).group.as_ref());
        let is_shared_pause = registry.pauses(group);
        drop(registry);
        let step = match job.judge(&seen, terms) {
            Step::Put if may_be_forgotten && job.tie().is_none() => Step::Refetch,
            step => step,
        };
        let mut discarded = None;
        match (step, new) {
            (Step::Put, Some(mut new)) => {
                let tie = job.tie_for(&mut new, &seen, terms);
                discarded = job.put(new, is_shared_pause, now);
                job.extra().tie = Some(tie);
            }
            (Step::Remove, _) => discarded = job.take_away(&seen, terms, now),
            (Step::Confirm, _) => job.confirm(terms),
            _ => {}
        }
        job.release();
        drop(discarded);
        if step == Step::Remove {
            self.remember(entry, terms.stamp);
        }
        Ok((job_id, step.response(&seen)))
    }

    /// A tie that owes a marking is kept past its turn, and is listed again once that is done.
    fn remember(&self, entry: Arc<Entry>, stamp: Stamp) {
        let mut gone = self.gone.lock();
        gone.entries.push_back((entry, stamp));
        if gone.entries.len() > GONE_KEPT
            && let Some((oldest, stamp)) = gone.entries.pop_front()
        {
            let mut job = oldest.lock();
            if job.tie().is_some_and(|tie| tie.stamp == stamp && !tie.is_owing()) {
                gone.forgotten = gone.forgotten.max(stamp);
                job.untie();
            }
            job.release();
        }
    }

    pub fn unmarked_plan(&self, job_id: &str) -> Result<Option<HandledPlan>, Error> {
        Ok(self.engine.find(job_id)?.and_then(|entry| entry.lock().unmarked_plan()))
    }

    pub fn note_marked(&self, plan: &HandledPlan) -> Result<(), Error> {
        let Some(entry) = self.engine.find(&plan.job_id)? else { return Ok(()) };
        let mut job = entry.lock();
        job.note_marked(plan);
        let stamp = job.tie().filter(|tie| tie.is_gone).map(|tie| tie.stamp);
        drop(job);
        stamp.into_iter().for_each(|stamp| self.remember(Arc::clone(&entry), stamp));
        Ok(())
    }
}
