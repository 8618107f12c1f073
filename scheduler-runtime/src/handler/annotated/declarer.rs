use std::fmt;

use scheduler_core::Zone;

use super::reader::Reader;
use super::settings::{JobSettings, Set};
use super::value::Value;
use super::{Collected, Site};
use crate::handler::function::{Handler, NamedHandler};
use crate::handler::job::Job;

/// Takes the job and the handler that one annotated function declares.
pub struct Declarer<'a> {
    pub(super) site: Site,
    pub(super) lookup: &'a dyn Fn(&str) -> Option<String>,
    pub(super) default_zone: Zone,
    pub(super) collected: &'a mut Collected,
}

impl Declarer<'_> {
    /// What `#[scheduled]` declares. `job` has the function's name for its id.
    pub fn job(&mut self, job: Job, mut settings: JobSettings) {
        let mut reader = Reader::new(self.lookup);
        let id = reader.name("id", settings.id.take());
        let job = settings.apply(job.set(Job::id, id.as_ref()), &mut reader, self.default_zone);
        self.collected.jobs.push((job, self.site));
        self.report("job", id.as_deref().unwrap_or(self.site.name), reader);
    }

    /// What `#[job]` declares.
    pub fn handler<Args: 'static>(
        &mut self,
        name: Option<Value<String>>,
        handler: impl Handler<Args>,
    ) {
        let mut reader = Reader::new(self.lookup);
        let name = reader.name("name", name);
        let name = name.as_deref().unwrap_or(self.site.name);
        self.collected.handlers.push((NamedHandler::new(name, handler), self.site));
        self.report("handler", name, reader);
    }

    fn report(&mut self, what: &str, name: &str, reader: Reader<'_>) {
        let complete = |fault| format!("{what} {name:?} at {}: {fault}", self.site);
        self.collected.problems.extend(reader.faults.into_iter().map(complete));
    }
}

impl fmt::Debug for Declarer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Declarer").field("site", &self.site).finish_non_exhaustive()
    }
}
