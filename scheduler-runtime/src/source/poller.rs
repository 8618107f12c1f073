//! Polls a source: lists all its objects and reconciles the jobs with them. The work is done in
//! batches, and other tasks run between them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::Duration;

use futures::FutureExt;
use smol_str::SmolStr;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep_until};

use super::follower::{Follower, backoff};
use crate::environment::failures::Duty;
use crate::handler::job::Job;
use crate::model::error::Error;
use crate::model::source_object::SourceObject;
use crate::state::binding::{Reading, Sighting, Survey};

/// How many objects are processed between yields.
const BATCH_SIZE: usize = 256;

/// The minimum time from the end of one poll to the start of one that a `Gap` causes.
const MIN_POLL_SPACING: Duration = Duration::from_secs(1);

impl Follower {
    pub(super) async fn keep_polling(&self) {
        let (inbox, mut backoff) = (&self.inbox, backoff());
        loop {
            // This poll serves every request so far.
            _ = (inbox.gap.notified().now_or_never(), inbox.asked.notified().now_or_never());
            let waiters = std::mem::take(&mut *inbox.askers.lock());
            let began = Instant::now();
            let result = self.poll().await;
            if inbox.note_poll() {
                self.jobs.let_jobs_run();
            }
            let ended = Instant::now();
            let (soonest, latest) = match &result {
                Ok(()) => {
                    backoff.reset();
                    self.engine.failures.note_success(&Duty::Poll(inbox.name.clone()));
                    // However many gaps there are, polling takes half of the time at most.
                    (ended + MIN_POLL_SPACING.max(ended - began), began + self.poll_interval)
                }
                Err(error) => {
                    self.report(None, error.to_string());
                    self.engine.failures.note_failure(Duty::Poll(inbox.name.clone()), error);
                    let retry = ended + backoff.next().min(self.poll_interval);
                    (retry, retry)
                }
            };
            waiters.into_iter().for_each(|waiter| _ = waiter.send(result.clone()));
            tokio::select! {
                () = inbox.asked.notified() => {}
                () = inbox.gap.notified().then(|()| sleep_until(soonest)) => {}
                () = sleep_until(latest) => {}
            }
        }
    }

    async fn poll(&self) -> Result<(), Error> {
        let began = self.jobs.sequence().await?;
        let listed = self.objects.list(self.timeout).await.map_err(Error::source);
        if listed.is_ok() {
            *self.last_listing.lock() = began;
        }
        // Plans are marked as handled even if the listing failed.
        let Survey { versions, unmarked } = self.jobs.survey().await?;
        for (position, job) in unmarked.into_iter().enumerate() {
            if !self.inbox.failed_marks.lock().contains(&job) {
                self.inbox.marks.put(job);
            }
            yield_between_batches(position).await;
        }

        let followed = versions.len();
        let (mut objects, mut absent) = (latest_of(listed?).await, Vec::new());
        for (position, (id, followed)) in versions.into_iter().enumerate() {
            match objects.entry(id) {
                Entry::Vacant(id) => absent.push(id.into_key()),
                Entry::Occupied(mut listed) => {
                    let Listed { object, is_followed } = listed.get_mut();
                    *is_followed = true;
                    if !object.is_deleted && followed >= Some(object.version) {
                        listed.remove();
                    }
                }
            }
            yield_between_batches(position).await;
        }

        let reading = Reading { began, is_fetch: false, is_overtaken: false };
        let changes = objects.into_values().map(|Listed { object, is_followed }| {
            (is_followed || !object.is_deleted).then(|| self.sighting_of(&object, reading))?
        });
        // Removals come last. Enough of them make this reading count as stale, and a stale reading
        // adds no jobs.
        let removals = absent.into_iter().map(|id| Some(self.absence_of(&id)));
        let removed = self.apply_in_batches(changes.chain(removals), reading).await?;
        if removed > 1 && removed > followed / 2 {
            let source = self.inbox.name.as_str();
            tracing::warn!(
                source,
                removed,
                of = followed,
                "a poll has removed most of the source's jobs"
            );
        }
        self.refusals.forget_before(began);
        Ok(())
    }

    async fn apply_in_batches(
        &self,
        sightings: impl Iterator<Item = Option<Sighting<Job>>>,
        reading: Reading,
    ) -> Result<usize, Error> {
        let (mut batch, mut removed) = (Vec::new(), 0);
        for (position, sighting) in sightings.enumerate() {
            batch.extend(sighting);
            if batch.len() == BATCH_SIZE {
                removed += self.apply(std::mem::take(&mut batch), reading).await?;
            }
            yield_between_batches(position).await;
        }
        Ok(removed + self.apply(batch, reading).await?)
    }
}

struct Listed {
    object: SourceObject,
    /// Whether the survey of the source's jobs includes this object.
    is_followed: bool,
}

/// Yields to other tasks at the end of each batch.
async fn yield_between_batches(position: usize) {
    if position % BATCH_SIZE == BATCH_SIZE - 1 {
        // glibc defers merging small freed blocks until a large one is requested, so this requests
        // one. Merging the blocks of 100,000 objects at once would block the thread for 40 ms.
        drop(std::hint::black_box(Vec::<u8>::with_capacity(4096)));
        yield_now().await;
    }
}

/// Keeps the latest version of each object, since a paginated listing may contain one twice.
async fn latest_of(listed: Vec<SourceObject>) -> HashMap<SmolStr, Listed> {
    // The map is allocated in full, because rehashing a large one would block the thread.
    let mut latest = HashMap::<_, Listed>::with_capacity(listed.len());
    for (position, object) in listed.into_iter().enumerate() {
        let rank = |object: &SourceObject| (object.version, object.is_deleted);
        match latest.entry(object.id.clone()) {
            Entry::Occupied(other) if rank(&other.get().object) >= rank(&object) => {}
            entry => _ = entry.insert_entry(Listed { object, is_followed: false }),
        }
        yield_between_batches(position).await;
    }
    latest
}
