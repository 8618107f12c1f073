//! An edit is a replacement that is made only if the job is still as its editor saw it.

use std::sync::Arc;

use scheduler_core::internal::Now;

use super::job::Locked;
use crate::handler::job::{Job, Settings};
use crate::model::error::{Error, ErrorKind};
use crate::model::info::JobInfo;

pub(crate) struct Edit {
    seen: JobInfo,
    /// The editor gave data, which replaces what runs have saved even if it equals the given data.
    pub(crate) sets_data: bool,
}

impl Edit {
    /// Returns the edit, and `job` with what it takes over from the job that it replaces.
    pub fn new(seen: &JobInfo, job: Job) -> Result<(Arc<Self>, Job), Error> {
        if job.id != seen.id {
            let message = format!("an edit of job {:?} can't give it the id {:?}", seen.id, job.id);
            return Err(Error::invalid(message));
        }
        let sets_data = Settings::or_default(&job.settings).data.is_some();
        let job = job.with(|settings| {
            settings.scope = seen.scope;
            settings.data = settings.data.take().or_else(|| seen.given_data.clone());
        });
        Ok((Arc::new(Self { seen: seen.clone(), sets_data }), job))
    }

    pub(crate) fn check(&self, job: &mut Locked<'_>, now: Now) -> Result<(), Error> {
        let (seen, id) = (&self.seen, self.seen.id());
        let current = job.snapshot(now).ok_or_else(|| Error::no_job(id))?;
        let triggers = |job: &JobInfo| {
            Vec::from_iter(job.triggers.iter().map(|own| (own.id.clone(), own.trigger.clone())))
        };
        let parts = [
            ("handler", current.handler == seen.handler),
            ("steps", current.steps == seen.steps),
            ("group", current.group == seen.group),
            ("policies", current.policies == seen.policies),
            ("data", current.given_data == seen.given_data),
            ("triggers", triggers(&current) == triggers(seen)),
        ];
        let changed = parts.into_iter().filter(|(_, is_same)| !is_same).map(|(part, _)| part);
        match Vec::from_iter(changed).join(" and ") {
            changed if changed.is_empty() => Ok(()),
            changed => Err(Error::new(
                ErrorKind::Conflict,
                format!("job {id:?} has had its {changed} changed since it was looked up"),
            )),
        }
    }
}
