//! Changing particular runs, whatever they belong to.

use std::collections::{HashMap, HashSet};

use smol_str::SmolStr;

use super::Changes;
use super::reading::groups_of;
use crate::backend::store::StoreNode;
use crate::backend::store::job::StoredJob;
use crate::backend::store::job::runs::Depth;
use crate::backend::store::run::completion::StoredCompletion;
use crate::backend::store::run::lifecycle::{Expired, RunOwner};
use crate::backend::store::run::standalone::StandaloneRun;
use crate::backend::store::sql::locking::{Selection, TransactionContext, keep_within_budget};
use crate::backend::store::sql::queue::attempts::Note;
use crate::backend::store::sql::queue::{Lease, RunRow};
use crate::backend::store::sql::queue_search::RunSelection;
use crate::backend::store::sql::session::Session;
use crate::model::error::Error;
use crate::model::run::RunId;

/// A run, and where its lock is.
#[derive(Clone)]
pub(crate) struct RunRef {
    pub id: RunId,
    /// Absent if it has no job.
    pub job: Option<SmolStr>,
}

/// What to do about a row that another transaction has locked. The application may hold a job's for
/// as long as it likes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Locking {
    Skip,
    Wait,
}

/// The owners of some runs, locked.
pub(crate) struct Owners {
    jobs: Vec<StoredJob>,
    pub runs: Vec<StandaloneRun>,
    pub context: TransactionContext,
    /// The runs whose owners exist, but were left out.
    pub skipped: HashSet<RunId>,
    /// The leases of the runs whose own rows are locked.
    pub leases: Vec<(RunId, Lease)>,
}

impl From<&RunRow> for RunRef {
    fn from(row: &RunRow) -> Self {
        Self { id: row.id, job: row.kind.is_of_job().then(|| row.job_id.clone()) }
    }
}

impl StoreNode {
    pub(crate) async fn lock_owners(
        &self,
        session: &mut Session<'_>,
        runs: &[RunRef],
        locking: Locking,
    ) -> Result<Owners, Error> {
        let mut job_ids = Vec::from_iter(runs.iter().filter_map(|run| run.job.clone()));
        job_ids.sort_unstable();
        job_ids.dedup();
        let ids = |has_job| {
            Vec::from_iter(runs.iter().filter(|run| run.job.is_some() == has_job).map(|run| run.id))
        };
        let (of_jobs, mut alone) = (ids(true), ids(false));
        let (jobs, of_jobs, rows) = match locking {
            Locking::Skip => (
                session.lock_jobs(&Selection::FreeIds(&job_ids)),
                session.lock_runs(RunSelection::Ids(&[])),
                session.lock_runs(RunSelection::FreeIds(&alone)),
            ),
            Locking::Wait => (
                session.lock_jobs(&Selection::Ids(&job_ids)),
                session.lock_runs(RunSelection::Ids(&of_jobs)),
                session.lock_runs(RunSelection::Ids(&alone)),
            ),
        };
        let context =
            if job_ids.is_empty() { session.read_clock() } else { session.begin_context() };
        let (mut jobs, of_jobs, rows) =
            (session.get(jobs).await?, session.get(of_jobs).await?, session.get(rows).await?);
        session.fetch_within_budget(&mut jobs).await?;
        let context = session.context(context, groups_of(&jobs, &[])).await?;

        let (found_jobs, found): (HashSet<_>, HashSet<_>) =
            (jobs.iter().map(|row| &row.id).collect(), rows.iter().map(|row| row.id).collect());
        job_ids.retain(|id| !found_jobs.contains(id));
        alone.retain(|id| !found.contains(id));
        let (skipped, skipped_jobs) =
            (session.find_queued(&alone), session.existing_jobs(&job_ids).await?);
        let of_skipped =
            runs.iter().filter(|run| run.job.as_ref().is_some_and(|id| skipped_jobs.contains(id)));
        let mut skipped: HashSet<_> =
            session.get(skipped).await?.iter().map(|row| row.id).collect();
        skipped.extend(of_skipped.map(|run| run.id));

        let leases = of_jobs.iter().chain(&rows).filter_map(RunRow::lease).collect();
        let depth = Depth { recalls: locking == Locking::Skip, ..Depth::HEAD };
        let jobs = self.read_jobs(session, jobs, of_jobs, depth, &context).await?;
        let mut reader = self.run_reader(session, &rows, context.now).await?;
        let runs = rows.into_iter().map(|row| reader.read(row)).collect();
        Ok(Owners { jobs, runs, context, skipped, leases })
    }

    /// Those of these locked leases that have run out. This node's own are left to its reports.
    pub(crate) async fn expired_among(
        &self,
        session: &mut Session<'_>,
        leases: &[(RunId, Lease)],
        context: &TransactionContext,
    ) -> Result<Expired, Error> {
        let expired = leases
            .iter()
            .filter(|(_, own)| own.until <= context.now && !self.leases.holds(own.fence));
        let (mut leases, nodes): (Vec<_>, HashSet<_>) =
            expired.map(|(run, own)| ((*run, own.fence), own.node_id)).unzip();
        let sizes = Note::Completion.sizes(session, &leases);
        let sizes = session.get(sizes).await?;
        keep_within_budget(&mut leases, |(_, fence)| sizes.get(fence).copied().unwrap_or(0));
        let fences = leases.iter().map(|(_, fence)| *fence).collect();
        leases.retain(|(_, fence)| sizes.contains_key(fence));
        let completed = Note::Completion.read(session, &leases);
        let read =
            |(fence, json): (u64, String)| (fence, StoredCompletion::read(&json, context.now));
        let completed = HashMap::from_iter(session.get(completed).await?.into_iter().map(read));
        let grace_until = self.grace_until();
        let alone = match nodes.is_empty() || grace_until > context.now {
            true => HashSet::new(),
            false => session.nodes_with_one_run(&Vec::from_iter(nodes)).await?,
        };
        Ok(Expired { fences, completed, alone, grace_until })
    }
}

impl Owners {
    /// The keys of the jobs whose rows can't be read.
    pub fn set_aside(&self) -> HashSet<u64> {
        self.jobs.iter().filter(|job| job.fault.is_some()).map(StoredJob::key).collect()
    }

    pub fn has_job(&self, key: u64) -> bool {
        self.jobs.iter().any(|job| job.key() == key)
    }

    /// Calls `act` on each owner and stages it. It may be called again on a job, from the start, and
    /// only what it returns then is kept.
    pub async fn change<T: Send>(
        self,
        node: &StoreNode,
        session: &mut Session<'_>,
        changes: &mut Changes,
        act: impl Fn(&mut dyn RunOwner) -> Vec<T> + Send + Sync,
    ) -> Result<Vec<T>, Error> {
        let mut results = Vec::new();
        for mut job in self.jobs {
            let mut own = job.contain(|job| act(job));
            if job.needs_whole_queue() {
                node.read_whole(session, &mut job, Depth::HEAD, &self.context).await?;
                own = job.contain(|job| act(job));
            }
            results.append(&mut own);
            changes.stage(job);
        }
        for mut run in self.runs {
            results.append(&mut run.contain(|run| act(run)));
            changes.stage_run(run);
        }
        Ok(results)
    }
}
