//! Locking rows, and reading them into jobs and runs.

use std::collections::{HashMap, HashSet};

use scheduler_core::internal::Micros;
use smol_str::SmolStr;

use super::effects::Reader;
use crate::backend::store::StoreNode;
use crate::backend::store::job::StoredJob;
use crate::backend::store::job::runs::Depth;
use crate::backend::store::run::standalone::RunReader;
use crate::backend::store::sql::locking::{
    JobRow, Selection, TransactionContext, count_within_budget,
};
use crate::backend::store::sql::queue::RunRow;
use crate::backend::store::sql::session::Session;
use crate::model::error::Error;

pub(crate) struct Batch {
    pub jobs: Vec<StoredJob>,
    pub context: TransactionContext,
}

/// The groups whose pauses concern these rows.
pub(crate) fn groups_of(jobs: &[JobRow], runs: &[RunRow]) -> HashSet<SmolStr> {
    let groups = jobs.iter().map(|row| &row.group).chain(runs.iter().map(|row| &row.group));
    groups.flatten().cloned().collect()
}

impl StoreNode {
    pub(crate) fn reader(&self) -> Reader {
        let is_heard = self.engine.events.is_heard();
        Reader { zone: self.engine.zone, is_heard, is_client: self.is_client }
    }

    /// `groups` are those that jobs are about to join. Only jobs that are selected by id all come back,
    /// however large they are.
    pub(crate) async fn lock(
        &self,
        session: &mut Session<'_>,
        selection: Selection<'_>,
        depth: Depth,
        groups: HashSet<SmolStr>,
    ) -> Result<Batch, Error> {
        let (rows, context) = (session.lock_jobs(&selection), session.begin_context());
        let mut rows = session.get(rows).await?;
        match selection {
            Selection::Ids(_) => session.fetch_json(&mut rows).await?,
            _ => _ = session.fetch_within_budget(&mut rows).await?,
        }
        let context = session.context(context, &groups | &groups_of(&rows, &[])).await?;
        let jobs = self.read_jobs(session, rows, Vec::new(), depth, &context).await?;
        Ok(Batch { jobs, context })
    }

    /// `known` are rows of their runs that have been read since the jobs were locked.
    pub(crate) async fn read_jobs(
        &self,
        session: &mut Session<'_>,
        rows: Vec<JobRow>,
        known: Vec<RunRow>,
        depth: Depth,
        context: &TransactionContext,
    ) -> Result<Vec<StoredJob>, Error> {
        let rows = rows.into_iter().map(|row| (context.pauses(row.group.as_ref()), row));
        self.read_with_pauses(session, rows.collect(), known, depth, context.now).await
    }

    /// Each row comes with whether its group or the scheduler is paused. If runs are to start, it
    /// leaves out the last jobs as far as the size of those runs' data requires.
    pub(crate) async fn read_with_pauses(
        &self,
        session: &mut Session<'_>,
        rows: Vec<(bool, JobRow)>,
        mut runs: Vec<RunRow>,
        depth: Depth,
        now: Micros,
    ) -> Result<Vec<StoredJob>, Error> {
        let read = |(is_paused, row): (bool, JobRow)| {
            let declared = self.registration(&row.id).and_then(|own| own.declared.clone());
            let declared = declared.as_ref().map_or(&[][..], |own| &own.submission.job.triggers);
            (is_paused, StoredJob::of_row(self.reader(), row, declared, now))
        };
        let (pauses, mut jobs): (Vec<_>, Vec<_>) = rows.into_iter().map(read).unzip();
        if depth.recalls {
            runs.extend(
                jobs.iter().flat_map(|job| job.recall_runs(|fence| self.leases.claimed(fence))),
            );
        }
        let known: HashSet<_> = runs.iter().map(|row| row.id).collect();
        let ranges = jobs.iter().flat_map(|job| job.run_ranges(depth, |run| known.contains(&run)));
        runs.extend(session.runs_of_jobs(&Vec::from_iter(ranges)).await?);
        runs.sort_by_cached_key(|row| row.id);
        runs.dedup_by_key(|row| row.id);

        let mut by_job = HashMap::with_capacity(runs.len().min(jobs.len()));
        runs.into_iter().for_each(|row| {
            by_job.entry(row.id.job).or_insert_with(|| Vec::with_capacity(1)).push(row)
        });
        let mut runs =
            Vec::from_iter(jobs.iter().map(|job| by_job.remove(&job.key()).unwrap_or_default()));
        if depth.starts > 0 {
            let may_start = |row: &RunRow| row.state.lease.is_none();
            let size = |rows: &Vec<RunRow>| {
                rows.iter().filter(|row| may_start(row)).map(|row| row.data.bytes()).sum()
            };
            jobs.truncate(count_within_budget(runs.iter().map(size)));
            runs.truncate(jobs.len());
            let starting = runs.iter_mut().flatten().filter(|row| may_start(row));
            session.fetch_data(Vec::from_iter(starting)).await?;
        }
        for ((job, runs), is_paused) in jobs.iter_mut().zip(runs).zip(pauses) {
            if job.fault.is_none() {
                job.contain(|job| {
                    job.attach_runs(runs, depth);
                    job.catch_up_with(is_paused);
                });
            }
        }
        Ok(jobs)
    }

    /// Reads a job again with its whole queue, and so undoes what has been done to it.
    pub(crate) async fn read_whole(
        &self,
        session: &mut Session<'_>,
        job: &mut StoredJob,
        depth: Depth,
        context: &TransactionContext,
    ) -> Result<(), Error> {
        let (rows, depth) = (Vec::from_iter(job.row.take()), Depth { is_whole: true, ..depth });
        let whole = Box::pin(self.read_jobs(session, rows, Vec::new(), depth, context)).await?;
        whole.into_iter().for_each(|whole| *job = whole);
        Ok(())
    }

    /// A reader for these rows, which have no job.
    pub(crate) async fn run_reader(
        &self,
        session: &mut Session<'_>,
        rows: &[RunRow],
        now: Micros,
    ) -> Result<RunReader, Error> {
        let workflows = rows.iter().filter_map(|row| row.parent).collect();
        Ok(RunReader::new(self.reader(), self.plans.find(session, workflows).await?, now))
    }
}
