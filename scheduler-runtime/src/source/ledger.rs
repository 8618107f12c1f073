//! Where a source's jobs are kept: in this node's memory, or in the store.

use std::sync::Arc;

use smol_str::SmolStr;

use crate::backend::engine::Engine;
use crate::backend::memory::sources::Ties;
#[cfg(feature = "_store")]
use crate::backend::store::ties::StoredTies;
use crate::handler::job::Job;
use crate::model::error::Error;
use crate::model::source_object::HandledPlan;
use crate::state::binding::{Reading, Response, Sighting, Stamp, Survey};

pub(super) enum Ledger {
    Memory(Ties),
    #[cfg(feature = "_store")]
    Stored(StoredTies),
}

impl Ledger {
    /// Takes out of `template` what a store can't keep.
    #[cfg_attr(not(feature = "_store"), expect(unused_variables))]
    pub fn new(engine: &Arc<Engine>, source: &SmolStr, template: &mut Job) -> Self {
        #[cfg(feature = "_store")]
        if let Some(stored) = engine.stored().filter(|_| template.is_shared()) {
            return Self::Stored(StoredTies::new(stored, source.clone(), template));
        }
        Self::Memory(Ties::new(Arc::clone(engine)))
    }

    pub async fn stamp(&self) -> Result<Stamp, Error> {
        match self {
            Self::Memory(ties) => Ok(ties.stamp()),
            #[cfg(feature = "_store")]
            Self::Stored(ties) => ties.stamp().await,
        }
    }

    pub async fn survey(&self) -> Result<Survey, Error> {
        match self {
            Self::Memory(ties) => Ok(ties.survey().await),
            #[cfg(feature = "_store")]
            Self::Stored(ties) => ties.survey().await,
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
            Self::Memory(ties) => some.into_iter().map(|one| ties.apply(one, reading)).collect(),
            #[cfg(feature = "_store")]
            Self::Stored(ties) => ties.apply(some, reading).await,
        }
    }

    pub async fn unmarked_plan(&self, job_id: &str) -> Result<Option<HandledPlan>, Error> {
        match self {
            Self::Memory(ties) => ties.unmarked_plan(job_id),
            #[cfg(feature = "_store")]
            Self::Stored(ties) => ties.unmarked_plan(job_id).await,
        }
    }

    pub async fn note_marked(&self, plan: &HandledPlan) -> Result<(), Error> {
        match self {
            Self::Memory(ties) => ties.note_marked(plan),
            #[cfg(feature = "_store")]
            Self::Stored(ties) => ties.note_marked(plan).await,
        }
    }

    /// For when the first poll is over.
    pub fn let_jobs_run(&self) {
        #[cfg(feature = "_store")]
        if let Self::Stored(ties) = self {
            ties.claim_now();
        }
    }
}
