//! Code can't be stored, so a node *holds* it, and the store records which node holds what. A node
//! claims a job that needs code only if that record says that it may.

use std::sync::Arc;

use smol_str::SmolStr;

use crate::backend::store::calls::put::lock_for;
use crate::backend::store::job::StoredJob;
use crate::backend::store::job::submission::{Registration, Submission};
use crate::backend::store::loops::maintenance::unpark_jobs;
use crate::backend::store::sql::session::Session;
use crate::backend::store::{BATCH, StoreNode};
use crate::model::error::Error;
use crate::support::panics::drop_contained;

impl StoredJob {
    /// Whether what nodes hold under its id is no code for `new`, being of a job that is gone or
    /// that has another kind of handler.
    pub fn outdates_registrations(&self, new: &Submission) -> bool {
        let is_named = self.machine.handler_name().is_some();
        let is_like = self.exists()
            && self.is_held
            && (is_named, self.machine.settings().steps.is_some())
                == (new.is_named(), new.has_steps());
        new.code.is_some() && !is_like
    }
}

/// Takes from the nodes what they hold, without declaring it, under the names that `new` uses.
pub(crate) fn release_outdated(session: &mut Session<'_>, new: Vec<&Submission>) {
    let names = new.into_iter().flat_map(Submission::registrations).map(|(name, _)| name.clone());
    session.release(&Vec::from_iter(names));
}

pub(crate) fn take_code<'a>(
    node: &StoreNode,
    new: impl IntoIterator<Item = &'a Submission>,
    may_replace: impl Fn(&SmolStr) -> bool,
) {
    for (name, code) in new.into_iter().flat_map(Submission::registrations) {
        let mut registrations = node.registrations.lock();
        let old = registrations.get(name);
        if old.is_none() || may_replace(name) {
            let (code, declared) = (code.clone(), old.and_then(|old| old.declared.clone()));
            let old = registrations.insert(name.clone(), Arc::new(Registration { code, declared }));
            drop(registrations);
            drop_contained(old);
        }
    }
}

/// A program that adds a closure's job at each start, and ignores that it exists, means this
/// node to run it. So the node takes the code of any refused job that is stored just as given.
pub(crate) async fn adopt(node: &StoreNode, refused: &[Submission]) -> Result<(), Error> {
    let with_code: Vec<_> = refused.iter().filter(|new| new.code.is_some()).collect();
    for some in with_code.chunks(BATCH) {
        let mut session = node.store.write().await?;
        let batch = lock_for(node, &mut session, some).await?;
        let is_same = |(job, new): &(&StoredJob, &&Submission)| {
            job.exists() && job.definition().hash() == new.definition().hash()
        };
        let same: Vec<_> =
            batch.jobs.iter().zip(some).filter(is_same).map(|(_, new)| *new).collect();
        let new = session.hold(node.identity.id, &registrations_of(same.iter().copied())).await?;
        // Any code that is here under a new registration's name was a removed job's.
        take_code(node, same, |name| new.contains(name));
        session.commit().await?;
        unpark_jobs(node).await?;
    }
    Ok(())
}

/// Drops the code of the jobs that have been removed elsewhere, or have expired.
pub(crate) async fn prune_registrations(node: &StoreNode) -> Result<(), Error> {
    if node.registrations.lock().values().all(|registration| registration.declared.is_some()) {
        return Ok(());
    }
    let _alone = node.registrations_lock.write().await;
    let mut session = node.store.write().await?;
    let kept = session.prune_registrations(node.identity.id).await?;
    session.commit().await?;
    if let Some(kept) = kept {
        let all = node.registrations.lock().clone().into_iter();
        let_go(node, all.filter(|(id, _)| !kept.contains(id)).map(|(id, own)| (own, id)).collect());
    }
    Ok(())
}

/// Drops the code of these jobs, unless they are declared here or have been given new code.
pub(crate) fn let_go(node: &StoreNode, jobs: Vec<(Arc<Registration>, SmolStr)>) {
    for (registration, id) in jobs {
        let mut registrations = node.registrations.lock();
        let is_current = registrations.get(&id).is_some_and(|own| Arc::ptr_eq(own, &registration));
        if is_current && registration.declared.is_none() {
            registrations.remove(&id);
        }
        drop(registrations);
        drop_contained(registration);
    }
}

pub(crate) fn registrations_of<'a>(
    new: impl IntoIterator<Item = &'a Submission>,
) -> Vec<(SmolStr, Option<i64>)> {
    new.into_iter()
        .flat_map(Submission::registrations)
        .map(|(name, _)| (name.clone(), None))
        .collect()
}
