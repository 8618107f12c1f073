//! An edit is a replacement that is made only if the job is still as its editor saw it.

use std::sync::Arc;

use crate::model::error::{Error, ErrorKind};
use crate::model::info::JobInfo;

/// What to do if a job that is being put exists already.
#[derive(Clone)]
pub(crate) enum IfPresent {
    Refuse,
    Replace,
    /// The job must be there, and be as it was seen.
    Edit(Arc<Edit>),
}

pub(crate) struct Edit {
    pub seen: JobInfo,
    /// The editor gave data, which replaces what runs have saved even if it equals the given data.
    pub sets_data: bool,
}

impl Edit {
    /// Fails unless `current` is still as the editor saw it.
    pub fn check(&self, current: Option<JobInfo>) -> Result<(), Error> {
        let (seen, id) = (&self.seen, self.seen.id());
        let current = current.ok_or_else(|| Error::no_job(id))?;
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
