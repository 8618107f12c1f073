//! One task for each source. It [polls](super::poller), listens, fetches and marks side by side,
//! so that none of them waits for another's call of the application.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{FutureExt, join_all};
use futures::stream::{BoxStream, StreamExt};
use parking_lot::Mutex;
use scheduler_core::internal::{check_id, panic_message};
use smol_str::SmolStr;
use tokio::sync::Notify;
use tokio::task::coop::consume_budget;

use super::calls::AnySource;
use super::inbox::Inbox;
use super::ledger::Ledger;
use super::object::job_id;
use super::{Notification, Source, SourceObject, split};
use crate::backoff::Backoff;
use crate::engine::{Engine, Reading, Response, Seen, Sighting};
use crate::error::Error;
use crate::event::Event;
use crate::job::Job;

/// How many fetches go at once, and how many markings.
const WORKERS: usize = 8;

/// With more ids than this waiting, one poll is cheaper than their fetches.
const MOST_WAITING: usize = 10_000;

pub(crate) struct Follower {
    pub(super) inbox: Arc<Inbox>,
    pub(super) objects: Box<dyn AnySource>,
    pub(super) ledger: Ledger,
    pub(super) poll_interval: Duration,
    pub(super) timeout: Duration,
    /// The version at which each invalid object was reported, so that polls don't repeat it.
    pub(super) reported: Mutex<HashMap<SmolStr, i64>>,
    template: Job,
    engine: Arc<Engine>,
    mark_failed: Notify,
}

/// The waits between tries at a call that keeps failing.
pub(super) fn backoff() -> Backoff {
    Backoff::new(Duration::from_secs(1), Duration::from_secs(30))
}

impl Follower {
    /// `sources` are those that the engine's inboxes were made for.
    pub fn start_all(engine: &Arc<Engine>, sources: Vec<Source>) {
        for (source, inbox) in sources.into_iter().zip(&engine.sources.all) {
            let Source { mut template, objects, streams, poll_interval, timeout, .. } = source;
            let follower = Self {
                inbox: Arc::clone(inbox),
                ledger: Ledger::new(engine, &source.name, &mut template),
                reported: Mutex::default(),
                engine: Arc::clone(engine),
                mark_failed: Notify::new(),
                objects,
                poll_interval,
                timeout,
                template,
            };
            let following = follower.run(streams.into_inner());
            let closed = engine.sources.closed.clone();
            engine.sources.followers.spawn(closed.run_until_cancelled_owned(following));
        }
    }

    /// Marking goes on through shutdown, for the plans that end in it.
    async fn run(self, streams: Vec<BoxStream<'static, Notification>>) {
        let reading = async {
            tokio::join!(
                self.keep_polling(),
                join_all(streams.into_iter().map(|stream| self.listen(stream))),
                join_all((0..WORKERS).map(|_| self.keep_fetching())),
            )
        };
        tokio::join!(
            self.engine.shutdown.unless_begun(reading),
            join_all((0..WORKERS).map(|_| self.keep_marking())),
            self.keep_retrying_marks(),
        );
    }

    async fn listen(&self, mut stream: BoxStream<'static, Notification>) {
        let listening = async move {
            while let Some(notification) = stream.next().await {
                self.hear(notification);
                consume_budget().await;
            }
        };
        match AssertUnwindSafe(listening).catch_unwind().await {
            Ok(()) => tracing::info!(
                source = self.inbox.name.as_str(),
                "a stream of ids has ended; polling goes on"
            ),
            Err(panic) => {
                self.report(None, format!("a stream of ids panicked: {}", panic_message(panic)));
            }
        }
    }

    fn hear(&self, notification: Notification) {
        let has_gap = match notification {
            Notification::Changed(id) => {
                match check_id("id", &id) {
                    Ok(()) => self.inbox.fetches.put(id.into()),
                    Err(error) => self.report(None, format!("a notification is ignored: {error}")),
                }
                self.inbox.fetches.shed_above(MOST_WAITING)
            }
            Notification::Gap => true,
        };
        if has_gap {
            self.inbox.gap.notify_one();
        }
    }

    /// A poll makes up for a fetch that fails.
    async fn keep_fetching(&self) {
        loop {
            let taken = self.inbox.fetches.take().await;
            if let Err(error) = self.fetch(&taken.id).await {
                self.report(Some(&taken.id), error.to_string());
                self.inbox.gap.notify_one();
            }
            consume_budget().await;
        }
    }

    async fn fetch(&self, id: &str) -> Result<(), Error> {
        let reading = Reading { began: self.ledger.stamp().await?, is_fetch: true };
        let sighting = match self.objects.fetch(id, self.timeout).await.map_err(Error::source)? {
            Some(object) => self.sighting_of(&object),
            None => Some(self.absence_of(id)),
        };
        self.apply(Vec::from_iter(sighting), reading).await
    }

    pub(super) fn absence_of(&self, id: &str) -> Sighting {
        Sighting { job_id: job_id(&self.inbox.name, id), seen: Seen::Absent }
    }

    /// Reports an object that isn't valid.
    pub(super) fn sighting_of(&self, object: &SourceObject) -> Option<Sighting> {
        let (job_id, version) = (job_id(&self.inbox.name, &object.id), object.version);
        let seen = match object.is_deleted {
            true => Ok(Seen::Deleted(version)),
            false => self.job_for(object, &job_id).map(|job| Seen::Live(version, job)),
        };
        let seen = seen.map_err(|why| self.refuse(&object.id, version, why)).ok()?;
        Some(Sighting { job_id, seen })
    }

    fn job_for(&self, object: &SourceObject, job_id: &SmolStr) -> Result<Job, String> {
        check_id("id", &object.id).map_err(|error| error.to_string())?;
        let (origin, data) = (object.origin(job_id.clone())?, object.data.clone().transpose()?);
        Ok(self.template.clone().id(job_id).trigger(object.trigger()?).with(|settings| {
            settings.origin = Some(Arc::new(origin));
            settings.data = data.or(settings.data.take());
        }))
    }

    pub(super) async fn apply(&self, some: Vec<Sighting>, reading: Reading) -> Result<(), Error> {
        for (job_id, response) in self.ledger.apply(some, reading).await? {
            let id = split(&job_id).1;
            match response {
                Response::Done => _ = self.reported.lock().remove(id),
                Response::InDoubt => self.inbox.fetches.put(id.into()),
                Response::Refused { version, why } => self.refuse(id, version, why),
            }
        }
        Ok(())
    }

    fn refuse(&self, id: &str, version: i64, why: String) {
        if self.reported.lock().insert(id.into(), version) != Some(version) {
            self.report(Some(id), format!("version {version} is refused: {why}"));
        }
    }

    async fn keep_marking(&self) {
        loop {
            let taken = self.inbox.marks.take().await;
            if let Err(error) = self.mark(&taken.id).await {
                self.report(Some(split(&taken.id).1), error.to_string());
                self.inbox.failed_marks.lock().insert(taken.id.clone());
                self.mark_failed.notify_one();
            }
            consume_budget().await;
        }
    }

    /// The job is asked anew at each try. If its object has been planned anew meanwhile, marking
    /// that would lose a run.
    async fn mark(&self, job_id: &SmolStr) -> Result<(), Error> {
        let Some(plan) = self.ledger.unmarked_plan(job_id).await? else { return Ok(()) };
        self.objects.mark_handled(&plan, self.timeout).await.map_err(Error::source)?;
        self.ledger.note_marked(&plan).await
    }

    async fn keep_retrying_marks(&self) {
        let mut backoff = backoff();
        loop {
            // Failures that come this far apart are unrelated.
            if tokio::time::timeout(self.timeout * 2, self.mark_failed.notified()).await.is_err() {
                backoff.reset();
                self.mark_failed.notified().await;
            }
            tokio::time::sleep(backoff.next()).await;
            self.inbox.retry_marks();
        }
    }

    pub(super) fn report(&self, object: Option<&str>, error: String) {
        let source = self.inbox.name.as_str();
        tracing::warn!(source, object, error, "the source could not be followed");
        self.engine.events.emit(|| Event::SourceFailed {
            source: source.into(),
            object_id: object.map(Into::into),
            error,
        });
    }
}
