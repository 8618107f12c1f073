//! A cache of the workflow plans that this node has read. A run's plan never changes, and reading
//! it for each step would make a step's cost grow with the size of its graph.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use quick_cache::Weighter;
use quick_cache::unsync::Cache;

use super::format::{IdKind, StoredWorkflowPlan};
use crate::backend::store::sql::session::Session;
use crate::model::error::Error;
use crate::model::plan::WorkflowPlan;
use crate::model::run::RunId;

/// The cache's capacity, in bytes of the JSON that its plans were read from.
const CAPACITY: u64 = 8 << 20;

/// The cache refuses an entry that would nearly fill it, but the largest plans need it most. They
/// count as this much, so one of them can take the cache over its capacity.
const MAX_WEIGHT: u64 = CAPACITY / 16 * 15;

#[derive(Clone)]
pub(crate) struct LoadedPlan {
    pub plan: Arc<WorkflowPlan>,
    /// If so, even its steps with named handlers run only on the nodes that hold its job.
    pub is_held: bool,
    pub is_broadcast: bool,
    /// Present if the run has no job.
    pub enqueued: Option<IdKind>,
}

/// For each requested run, its plan or the reason that the plan can't be read.
pub(crate) type Found = HashMap<RunId, Result<LoadedPlan, String>>;

/// Each plan is cached with the length of its JSON.
pub(crate) struct PlanCache(Mutex<Cache<RunId, (LoadedPlan, usize), JsonLength>>);

struct JsonLength;

impl<K, V> Weighter<K, (V, usize)> for JsonLength {
    fn weight(&self, _: &K, (_, bytes): &(V, usize)) -> u64 {
        MAX_WEIGHT.min(*bytes as u64)
    }
}

impl Default for PlanCache {
    fn default() -> Self {
        Self(Mutex::new(Cache::with_weighter(1024, CAPACITY, JsonLength)))
    }
}

impl PlanCache {
    pub async fn find(
        &self,
        session: &mut Session<'_>,
        runs: HashSet<RunId>,
    ) -> Result<Found, Error> {
        let cached = |run| self.0.lock().get(&run).map(|(plan, _)| plan.clone());
        let mut found: Found = runs
            .into_iter()
            .map(|run| (run, cached(run).ok_or_else(|| fault("it is gone"))))
            .collect();
        let misses: Vec<_> =
            found.iter().filter(|(_, plan)| plan.is_err()).map(|(run, _)| *run).collect();
        if misses.is_empty() {
            return Ok(found);
        }
        for (run, json) in session.plans(&misses).await? {
            let stored = serde_json::from_str::<StoredWorkflowPlan>(&json).map_err(Into::into);
            let plan = stored.and_then(|stored| stored.read(run)).map_err(fault);
            if let Ok(plan) = &plan {
                self.0.lock().insert(run, (plan.clone(), json.len()));
            }
            found.insert(run, plan);
        }
        Ok(found)
    }

    pub fn forget(&self, run: RunId) {
        self.0.lock().remove(&run);
    }
}

pub(super) fn fault(why: impl std::fmt::Display) -> String {
    format!("what is stored of the workflow's run can't be read: {why}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_larger_than_the_cache_is_cached_until_the_next_one() {
        let mut cache = Cache::with_weighter(1024, CAPACITY, JsonLength);
        (0..100).for_each(|run| cache.insert(run, ((), 1 << 20)));
        assert!(cache.len() <= 8);

        cache.insert(100, ((), 20 << 20));
        assert!(cache.get(&100).is_some());
        cache.insert(101, ((), 20 << 20));
        assert!(cache.get(&101).is_some());
        assert_eq!(cache.len(), 1);
    }
}
