//! Adding and replacing stored jobs.

use std::collections::{HashMap, HashSet};

use smol_str::SmolStr;

use super::handlers::{check_handlers, complete_jobs};
use super::registrations::{adopt, registrations_of, release_outdated, take_code};
use crate::backend::memory::engine::Engine;
use crate::backend::store::StoreNode;
use crate::backend::store::job::StoredJob;
use crate::backend::store::job::runs::Depth;
use crate::backend::store::job::submission::Submission;
use crate::backend::store::sql::locking::{Selection, TransactionContext};
use crate::backend::store::sql::session::{Link, Session};
use crate::backend::store::transaction::effects::HandlerName;
use crate::backend::store::transaction::reading::Batch;
use crate::backend::store::transaction::{Changes, batches, yield_after};
use crate::handler::job::Job;
use crate::model::error::{Error, ErrorKind};
use crate::state::edit::IfPresent;
use crate::state::prepared::Prepared;

/// Puts all of the jobs, whose ids differ, or none.
pub(crate) async fn put(
    node: &StoreNode,
    mut jobs: Vec<Job>,
    if_present: IfPresent,
) -> Result<(), Error> {
    node.call(|node| async move {
        complete_jobs(&node, &mut jobs, None).await?;
        let new = submit(&node, jobs).await?;
        let _shared = node.registrations_lock.read().await;
        loop {
            let mut session = node.store.write().await?;
            match put_all(&node, &mut session, &new, &if_present).await {
                Ok(None) => session.roll_back().await,
                Ok(Some(changes)) => {
                    if commit_put(&node, session, changes, &new).await? {
                        return Ok(());
                    }
                }
                Err(error) if error.kind() == ErrorKind::Store => return Err(error),
                Err(error) => {
                    session.roll_back().await;
                    if error.kind() == ErrorKind::AlreadyExists {
                        adopt(&node, &new).await?;
                    }
                    return Err(error);
                }
            }
        }
    })
    .await
}

/// As `put`, in the application's transaction.
pub(crate) async fn put_in(
    node: &StoreNode,
    link: Link<'_>,
    mut jobs: Vec<Job>,
    if_present: IfPresent,
) -> Result<(), Error> {
    let mut session = node.store.join(link).await?;
    complete_jobs(node, &mut jobs, Some(&mut session)).await?;
    let new = submit(node, jobs).await?;
    new.iter().try_for_each(check_all_stored)?;
    if new.len() > 1 {
        session.savepoint();
    }
    loop {
        match put_all(node, &mut session, &new, &if_present).await {
            Ok(Some(mut changes)) => {
                if !changes.has_lost_race(&mut session).await? {
                    return node.leave_to_caller(&mut session, changes).await;
                }
            }
            Ok(None) => session.undo().await?,
            Err(error) => {
                session.roll_back().await;
                return Err(error);
            }
        }
    }
}

/// By id.
async fn submit(node: &StoreNode, jobs: Vec<Job>) -> Result<Vec<Submission>, Error> {
    node.engine.check_not_over()?;
    let (services, now) = (node.engine.services()?, node.now());
    let mut new = Vec::with_capacity(jobs.len());
    for job in jobs {
        let submission =
            Submission::new(job, false, &services, node.engine.zone, now).map_err(Error::faults)?;
        yield_after(submission.bytes()).await;
        new.push(submission);
    }
    new.sort_unstable_by(|a, b| a.id().cmp(b.id()));
    new.iter().try_for_each(|new| check_handlers(node, new, &services))?;
    match new.iter().find(|new| new.code.is_some() && node.is_client) {
        Some(held) => Err(Error::client_only(held.id())),
        None => Ok(new),
    }
}

/// `None` if another transaction has made one of the jobs first. A lone job without code is one
/// write, so finding that out for it is left until after the commit, which saves a round trip.
async fn put_all(
    node: &StoreNode,
    session: &mut Session<'_>,
    new: &[Submission],
    if_present: &IfPresent,
) -> Result<Option<Changes>, Error> {
    let (mut changes, is_one_write) =
        (Changes::default(), matches!(new, [only] if only.code.is_none()));
    for some in batches(new, Submission::bytes) {
        let mut batch = lock_for(node, session, &Vec::from_iter(some)).await?;
        let mut outdated = Vec::new();
        for (job, new) in batch.jobs.iter_mut().zip(some) {
            match if_present {
                IfPresent::Refuse if job.fault.is_some() => {
                    return Err(Error::job_exists(job.id()));
                }
                IfPresent::Edit(_) => job.check_readable()?,
                IfPresent::Refuse | IfPresent::Replace => {}
            }
            let prepared = job.prepare(new)?;
            job.machine.check_put(&prepared, if_present, job.now)?;
            outdated.extend(job.outdates_registrations(new).then_some(new));
            job.define(prepared, new, if_present, &batch.context);
        }
        node.write(session, batch.jobs, &mut changes).await?;
        if !is_one_write && changes.has_lost_race(session).await? {
            return Ok(None);
        }
        release_outdated(session, outdated);
        session.hold(node.identity.id, &registrations_of(some)).await?;
    }
    Ok(Some(changes))
}

/// A job for each submission, in their order, whether or not it has a row yet.
pub(crate) async fn lock_for(
    node: &StoreNode,
    session: &mut Session<'_>,
    new: &[&Submission],
) -> Result<Batch, Error> {
    let groups = new.iter().filter_map(|new| new.group().cloned()).collect();
    lock_all(node, session, new.iter().map(|new| new.id().clone()).collect(), groups).await
}

/// `groups` are those that the jobs are about to join.
pub(crate) async fn lock_all(
    node: &StoreNode,
    session: &mut Session<'_>,
    ids: Vec<SmolStr>,
    groups: HashSet<SmolStr>,
) -> Result<Batch, Error> {
    let Batch { jobs, context } =
        node.lock(session, Selection::Ids(&ids), Depth::WHOLE, groups).await?;
    let mut found: HashMap<_, _> = jobs.into_iter().map(|job| (job.id().clone(), job)).collect();
    let job_for = |id| {
        found
            .remove(&id)
            .unwrap_or_else(|| StoredJob::blank(node.reader(), id, node.draw_key(), context.now))
    };
    Ok(Batch { jobs: ids.into_iter().map(job_for).collect(), context })
}

/// Returns `false` if the transaction has turned out to change nothing, and has to be done again.
async fn commit_put(
    node: &StoreNode,
    mut session: Session<'_>,
    mut changes: Changes,
    new: &[Submission],
) -> Result<bool, Error> {
    // Even a commit that fails may have gone through, and the job would then need its code.
    take_code(node, new, |_| false);
    node.share_work(&mut changes);
    changes.finish(&mut session).await?;
    if changes.has_lost_race(&mut session).await? {
        return Ok(false);
    }
    drop(session);
    take_code(node, new, |_| true);
    node.follow_up(changes);
    Ok(true)
}

impl Engine {
    /// Refuses what `put_in` would, so that a test without a store finds the mistake.
    pub fn check_for_transaction(&self, job: &Job) -> Result<(), Error> {
        let (services, now) = (self.services()?, self.clock.sync());
        let new = Submission::new(job.clone(), false, &services, self.zone, now);
        check_all_stored(&new.map_err(Error::faults)?)
    }
}

fn check_all_stored(new: &Submission) -> Result<(), Error> {
    if new.code.is_none() {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "job {:?}: only what is stored can be part of a transaction, and a closure or middleware \
         isn't; use `Job::for_handler`",
        new.id()
    )))
}

impl StoredJob {
    /// Finds the first slots by the database's clock.
    pub fn prepare(&self, new: &Submission) -> Result<Prepared<HandlerName>, Error> {
        new.prepare(self.machine.effects.zone, self.now).map_err(Error::faults)
    }

    pub fn define(
        &mut self,
        prepared: Prepared<HandlerName>,
        new: &Submission,
        if_present: &IfPresent,
        context: &TransactionContext,
    ) {
        drop(self.machine.put(prepared, if_present, context.pauses(new.group()), self.now));
        self.note_definition(new);
    }

    pub fn note_definition(&mut self, new: &Submission) {
        self.has_middleware = new.wraps_steps();
        self.unknown_definition.clear();
        (self.is_held, self.is_redefined, self.fault) = (new.code.is_some(), true, None);
    }
}
