//! One source's jobs in memory.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

use async_trait::async_trait;
use parking_lot::Mutex;
use smol_str::SmolStr;

use super::engine::Engine;
use super::entry::Entry;
use super::manage::prepare_job;
use crate::backend::operations::SourceJobs;
use crate::handler::job::Job;
use crate::model::error::Error;
use crate::model::settings::Settings;
use crate::model::source_object::{HandledPlan, split};
use crate::state::binding::{
    Change, Reading, ReadingTerms, Response, Seen, Sequence, Sighting, Survey,
};

/// How many objects that are gone are remembered, unless the source has had more at once.
const GONE_KEPT: usize = 10_000;

/// How many jobs a survey looks at in one turn.
const TURN: usize = 256;

/// Only its source's one task uses it.
pub(crate) struct MemorySourceJobs {
    engine: Arc<Engine>,
    sequence: AtomicU64,
    /// The jobs that the source hasn't taken away, by id. A survey goes through them in turns.
    followed: Mutex<BTreeMap<SmolStr, Arc<Entry>>>,
    most_followed: AtomicUsize,
    gone: Mutex<Gone>,
}

#[derive(Default)]
struct Gone {
    /// By the sequence numbers of their bindings.
    entries: BTreeMap<Sequence, Arc<Entry>>,
    /// The highest sequence number of any binding that has been forgotten.
    forgotten: Sequence,
}

impl MemorySourceJobs {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self {
            engine,
            sequence: 1.into(),
            followed: Mutex::default(),
            most_followed: 0.into(),
            gone: Mutex::default(),
        }
    }

    fn next_sequence(&self) -> Sequence {
        Sequence(self.sequence.fetch_add(1, SeqCst))
    }

    /// Returns the last id that it looked at.
    fn survey_some(&self, after: SmolStr, survey: &mut Survey) -> Option<SmolStr> {
        let (mut followed, mut last, mut lost) = (self.followed.lock(), None, Vec::new());
        for (id, entry) in followed.range((Bound::Excluded(after), Bound::Unbounded)).take(TURN) {
            let job = entry.lock();
            match job.binding().map(|binding| job.exists().then_some(binding.version)) {
                Some(version) => survey.versions.push((split(id).1.into(), version)),
                // It was removed by hand, and another job has taken its id.
                None => lost.push(id.clone()),
            }
            last = Some(id);
        }
        let last = last.cloned();
        lost.iter().for_each(|id| _ = followed.remove(id));
        last
    }

    fn apply_one(
        &self,
        one: Sighting<Job>,
        mut reading: Reading,
    ) -> Result<(SmolStr, Response), Error> {
        let (Sighting { job_id, seen }, engine) = (one, &self.engine);
        reading.is_overtaken |= reading.began < self.gone.lock().forgotten;
        let (terms, now) = (
            ReadingTerms { reading, sequence: self.next_sequence(), template_hash: 0 },
            engine.clock.sync(),
        );
        let new = match &seen {
            Seen::Live(_, job) => {
                match prepare_job(job.clone(), &*engine.services()?, engine.zone, now) {
                    Ok(new) => Some(new),
                    Err(faults) => return Ok((job_id, seen.refused(Error::faults(faults)))),
                }
            }
            Seen::Deleted(_) | Seen::Absent => None,
        };

        let mut registry = engine.open_registry()?;
        let entry = registry.get_or_create(engine, engine.hash(&job_id), &job_id);
        let mut job = entry.lock();
        let group = new.as_ref().and_then(|new| Settings::or_default(&new.settings).group.as_ref());
        let is_shared_pause = registry.pauses(group);
        drop(registry);
        let gone_since =
            job.binding().filter(|binding| binding.is_gone).map(|binding| binding.sequence);
        let prepare = || Ok((new.ok_or_else(|| Error::no_job(&job_id))?, is_shared_pause));
        let (change, response, discarded) = job.follow(&seen, terms, now, prepare);
        job.release();
        drop(discarded);
        if let (Change::Put | Change::Remove, Some(sequence)) = (change, gone_since) {
            self.gone.lock().entries.remove(&sequence);
        }
        if change == Change::Put {
            let mut followed = self.followed.lock();
            followed.insert(job_id.clone(), entry);
            self.most_followed.fetch_max(followed.len(), SeqCst);
        } else if change == Change::Remove {
            self.followed.lock().remove(&job_id);
            self.remember(entry, terms.sequence);
        }
        Ok((job_id, response))
    }

    /// A binding that owes a marking is kept past its turn, and is listed again once that is done.
    fn remember(&self, entry: Arc<Entry>, sequence: Sequence) {
        let mut gone = self.gone.lock();
        gone.entries.insert(sequence, entry);
        if gone.entries.len() > GONE_KEPT.max(self.most_followed.load(SeqCst))
            && let Some((sequence, oldest)) = gone.entries.pop_first()
        {
            let mut job = oldest.lock();
            if job
                .binding()
                .is_some_and(|binding| binding.sequence == sequence && !binding.is_owing())
            {
                gone.forgotten = gone.forgotten.max(sequence);
                job.unbind();
            }
            job.release();
        }
    }
}

#[async_trait]
impl SourceJobs for MemorySourceJobs {
    async fn sequence(&self) -> Result<Sequence, Error> {
        Ok(self.next_sequence())
    }

    /// It has no plans to mark, as the follower is told of each that ends here.
    async fn survey(&self) -> Result<Survey, Error> {
        let (mut survey, mut after) = (Survey::default(), SmolStr::default());
        while let Some(last) = self.survey_some(after, &mut survey) {
            after = last;
            tokio::task::yield_now().await;
        }
        Ok(survey)
    }

    async fn apply(
        &self,
        some: Vec<Sighting<Job>>,
        reading: Reading,
    ) -> Result<Vec<(SmolStr, Response)>, Error> {
        some.into_iter().map(|one| self.apply_one(one, reading)).collect()
    }

    async fn unmarked_plan(&self, job_id: &str) -> Result<Option<HandledPlan>, Error> {
        Ok(self.engine.find(job_id)?.and_then(|entry| entry.lock().unmarked_plan()))
    }

    async fn note_marked(&self, plan: &HandledPlan) -> Result<(), Error> {
        let Some(entry) = self.engine.find(&plan.job_id)? else { return Ok(()) };
        let mut job = entry.lock();
        job.note_marked(plan);
        let sequence =
            job.binding().filter(|binding| binding.is_gone).map(|binding| binding.sequence);
        drop(job);
        sequence.into_iter().for_each(|sequence| self.remember(Arc::clone(&entry), sequence));
        Ok(())
    }
}
