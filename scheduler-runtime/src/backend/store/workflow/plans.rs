//! The plans that this node has read. One never changes, and reading it for each step would make a
//! step's cost grow with its graph.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::format::StoredWorkflowPlan;
use crate::backend::store::sql::session::Session;
use crate::model::error::Error;
use crate::model::plan::WorkflowPlan;
use crate::model::run::RunId;

/// How much JSON the plans that are kept may have been read from.
const BYTES_KEPT: usize = 8 << 20;

#[derive(Clone)]
pub(in crate::backend::store) struct LoadedPlan {
    pub plan: Arc<WorkflowPlan>,
    /// Its steps run only on the nodes that have its job's middleware.
    pub has_middleware: bool,
}

/// For each run that was asked about, its plan or why that can't be read.
pub(in crate::backend::store) type Found = HashMap<RunId, Result<LoadedPlan, String>>;

#[derive(Default)]
pub(in crate::backend::store) struct PlanCache(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    plans: HashMap<RunId, (LoadedPlan, usize)>,
    bytes: usize,
}

impl PlanCache {
    pub async fn find(
        &self,
        session: &mut Session<'_>,
        runs: HashSet<RunId>,
    ) -> Result<Found, Error> {
        let kept = |run| self.0.lock().plans.get(&run).map(|(plan, _)| plan.clone());
        let mut found: Found = runs
            .into_iter()
            .map(|run| (run, kept(run).ok_or_else(|| fault("it is gone"))))
            .collect();
        let unread: Vec<_> =
            found.iter().filter(|(_, own)| own.is_err()).map(|(run, _)| *run).collect();
        if unread.is_empty() {
            return Ok(found);
        }
        for (run, json) in session.plans(&unread).await? {
            let form = serde_json::from_str::<StoredWorkflowPlan>(&json).map_err(Into::into);
            let plan = form.and_then(|form| form.read(run)).map_err(fault);
            found.insert(run, plan.inspect(|plan| self.keep(run, plan.clone(), json.len())));
        }
        Ok(found)
    }

    fn keep(&self, run: RunId, plan: LoadedPlan, bytes: usize) {
        self.forget(run);
        let mut kept = self.0.lock();
        if kept.bytes > BYTES_KEPT {
            *kept = Kept::default();
        }
        kept.bytes += bytes;
        kept.plans.insert(run, (plan, bytes));
    }

    pub fn forget(&self, run: RunId) {
        let mut kept = self.0.lock();
        kept.bytes -= kept.plans.remove(&run).map_or(0, |(_, bytes)| bytes);
    }
}

pub(super) fn fault(why: impl std::fmt::Display) -> String {
    format!("what is stored of the workflow's run can't be read: {why}")
}
