//! One task for each source. It [polls](super::poller), fetches and [marks](super::marker) side by
//! side, so that none of them waits for another's call of the application.
//!
//! They share the task's cooperative budget, so each yields after a piece of work. A stream may be
//! ready for ever, and so has a task of its own.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{FutureExt, join_all};
use futures::stream::StreamExt;
use parking_lot::Mutex;
use scheduler_core::internal::{check_id, panic_message};
use smol_str::SmolStr;
use tokio::task::coop::consume_budget;
use tokio::task::yield_now;

use super::Source;
use super::calls::AnySource;
use super::refusals::Refusals;
use crate::backend::memory::engine::Engine;
use crate::backend::memory::sources::MemorySourceJobs;
use crate::backend::operations::{SourceJobs, StoreBackend};
use crate::environment::source_inbox::Inbox;
use crate::handler::job::Job;
use crate::model::error::Error;
use crate::model::event::Event;
use crate::model::notification::Notification;
use crate::model::source_object::{SourceObject, job_id, split};
use crate::model::sync_stream::SyncStream;
use crate::state::binding::{Reading, Response, Seen, Sequence, Sighting};
use crate::support::backoff::Backoff;

/// How many fetches go at once, and how many markings.
const WORKERS: usize = 8;

/// With more ids than this waiting, one poll is cheaper than their fetches.
const MOST_WAITING: usize = 10_000;

pub(crate) struct Follower {
    pub(super) inbox: Arc<Inbox>,
    pub(super) objects: Box<dyn AnySource>,
    pub(super) jobs: Box<dyn SourceJobs>,
    pub(super) poll_interval: Duration,
    pub(super) timeout: Duration,
    pub(super) refusals: Refusals,
    /// When the latest listing that has been answered began.
    pub(super) last_listing: Mutex<Sequence>,
    pub(super) mark_backoff: Mutex<Backoff>,
    template: Job,
    pub(super) engine: Arc<Engine>,
}

/// The waits between tries at a call that keeps failing.
pub(super) fn backoff() -> Backoff {
    Backoff::new(Duration::from_secs(1), Duration::from_secs(30))
}

impl Follower {
    /// `sources` are those that the engine's inboxes were made for.
    pub fn start_all(engine: &Arc<Engine>, store: Option<&dyn StoreBackend>, sources: Vec<Source>) {
        for (source, inbox) in sources.into_iter().zip(&engine.sources.all) {
            let mut template = source.template(store.is_some());
            let Source { name, objects, streams, poll_interval, timeout, .. } = source;
            let follower = Arc::new(Self {
                inbox: Arc::clone(inbox),
                jobs: match store.filter(|_| template.is_shared()) {
                    Some(store) => store.source_jobs(&name, &mut template),
                    None => Box::new(MemorySourceJobs::new(Arc::clone(engine))),
                },
                refusals: Refusals::default(),
                last_listing: Mutex::default(),
                mark_backoff: Mutex::new(backoff()),
                engine: Arc::clone(engine),
                objects,
                poll_interval,
                timeout,
                template,
            });
            for stream in streams {
                let follower = Arc::clone(&follower);
                engine.sources.followers.spawn(async move {
                    follower.engine.shutdown.unless_begun(follower.listen(stream)).await;
                });
            }
            let closed = engine.sources.closed.clone();
            engine.sources.followers.spawn(closed.run_until_cancelled_owned(follower.run()));
        }
    }

    /// Marking goes on through shutdown, for the plans that end in it.
    async fn run(self: Arc<Self>) {
        let reading = async {
            tokio::join!(self.keep_polling(), join_all((0..WORKERS).map(|_| self.keep_fetching())))
        };
        tokio::join!(
            self.engine.shutdown.unless_begun(reading),
            join_all((0..WORKERS).map(|_| self.keep_marking())),
            self.keep_retrying_marks(),
        );
    }

    async fn listen(&self, mut stream: SyncStream<Notification>) {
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
            drop(taken);
            yield_now().await;
        }
    }

    async fn fetch(&self, id: &str) -> Result<(), Error> {
        let began = self.jobs.sequence().await?;
        let object = self.objects.fetch(id, self.timeout).await.map_err(Error::source)?;
        let is_overtaken = || began < *self.last_listing.lock();
        let reading = Reading { began, is_fetch: true, is_overtaken: is_overtaken() };
        let sighting = match object {
            Some(object) => self.sighting_of(&object, reading),
            None => Some(self.absence_of(id)),
        };
        self.apply(Vec::from_iter(sighting), reading).await?;
        // That poll may have looked at the store just before this was written.
        if is_overtaken() && !reading.is_overtaken {
            self.inbox.fetches.put(id.into());
        }
        Ok(())
    }

    pub(super) fn absence_of(&self, id: &str) -> Sighting<Job> {
        Sighting { job_id: job_id(&self.inbox.name, id), seen: Seen::Absent }
    }

    /// Reports an object that isn't valid.
    pub(super) fn sighting_of(
        &self,
        object: &SourceObject,
        reading: Reading,
    ) -> Option<Sighting<Job>> {
        let (job_id, version) = (job_id(&self.inbox.name, &object.id), object.version);
        let seen = match object.is_deleted {
            true => Ok(Seen::Deleted(version)),
            false => self.job_for(object, &job_id).map(|job| Seen::Live(version, job)),
        };
        let seen = seen.map_err(|why| self.refuse(&object.id, version, why, reading)).ok()?;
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

    /// Returns how many jobs it removed that still had runs to come.
    pub(super) async fn apply(
        &self,
        some: Vec<Sighting<Job>>,
        reading: Reading,
    ) -> Result<usize, Error> {
        let mut removed = 0;
        for (job_id, response) in self.jobs.apply(some, reading).await? {
            let id = split(&job_id).1;
            match response {
                Response::Done => {}
                Response::Removed => removed += 1,
                Response::InDoubt => self.inbox.fetches.put(id.into()),
                Response::Refused { version, why } => self.refuse(id, version, why, reading),
            }
        }
        Ok(removed)
    }

    fn refuse(&self, id: &str, version: i64, why: String, reading: Reading) {
        if self.refusals.note(id, version, reading.began) {
            self.report(Some(id), format!("version {version} is refused: {why}"));
        }
    }

    pub(super) fn report(&self, object: Option<&str>, error: String) {
        let source = self.inbox.name.as_str();
        match object {
            Some(object) => tracing::warn!(
                source,
                object,
                error,
                "an object of the source could not be followed"
            ),
            None => tracing::warn!(source, error, "the source could not be followed"),
        }
        self.engine.events.emit(|| Event::SourceFailed {
            source: source.into(),
            object_id: object.map(Into::into),
            error,
        });
    }
}
