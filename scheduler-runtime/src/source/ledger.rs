//! Where a source's jobs are kept: in this node's memory, or in the store.

use std::sync::Arc;

use smol_str::SmolStr;

use crate::backend::engine::Engine;
use crate::backend::memory::sources::MemorySourceJobs;
#[cfg(feature = "_store")]
use crate::backend::store::sources::StoredSourceJobs;
use crate::handler::job::Job;
use crate::model::error::Error;
use crate::model::source_object::HandledPlan;
use crate::state::binding::{Reading, Response, Sequence, Sighting, Survey};

pub(super) enum Ledger {
    Memory(MemorySourceJobs),
    #[cfg(feature = "_store")]
    Stored(StoredSourceJobs),
}

impl Ledger {
    /// Takes out of `template` what a store can't keep.
    #[cfg_attr(not(feature = "_store"), expect(unused_variables))]
    pub fn new(engine: &Arc<Engine>, source: &SmolStr, template: &mut Job) -> Self {
        #[cfg(feature = "_store")]
        if let Some(stored) = engine.stored().filter(|_| template.is_shared()) {
            return Self::Stored(StoredSourceJobs::new(stored, source.clone(), template));
        }
        Self::Memory(MemorySourceJobs::new(Arc::clone(engine)))
    }

    pub async fn sequence(&self) -> Result<Sequence, Error> {
        match self {
            Self::Memory(jobs) => Ok(jobs.sequence()),
            #[cfg(feature = "_store")]
            Self::Stored(jobs) => jobs.sequence().await,
        }
    }

    pub async fn survey(&self) -> Result<Survey, Error> {
        match self {
            Self::Memory(jobs) => Ok(jobs.survey().await),
            #[cfg(feature = "_store")]
            Self::Stored(jobs) => jobs.survey().await,
        }
    }

    /// The sightings are of different objects. Each response comes with its job's id.
    pub async fn apply(
        &self,
        some: Vec<Sighting>,
        reading: Reading,
    ) -> Result<Vec<(SmolStr, Response)>, Error> {
        match self {
            _ if some.is_empty() => Ok(Vec::new()),
            Self::Memory(jobs) => some.into_iter().map(|one| jobs.apply(one, reading)).collect(),
            #[cfg(feature = "_store")]
            Self::Stored(jobs) => jobs.apply(some, reading).await,
        }
    }

    pub async fn unmarked_plan(&self, job_id: &str) -> Result<Option<HandledPlan>, Error> {
        match self {
            Self::Memory(jobs) => jobs.unmarked_plan(job_id),
            #[cfg(feature = "_store")]
            Self::Stored(jobs) => jobs.unmarked_plan(job_id).await,
        }
    }

    pub async fn note_marked(&self, plan: &HandledPlan) -> Result<(), Error> {
        match self {
            Self::Memory(jobs) => jobs.note_marked(plan),
            #[cfg(feature = "_store")]
            Self::Stored(jobs) => jobs.note_marked(plan).await,
        }
    }

    /// For when the first poll is over.
    pub fn let_jobs_run(&self) {
        #[cfg(feature = "_store")]
        if let Self::Stored(jobs) = self {
            jobs.claim_now();
        }
    }
}
