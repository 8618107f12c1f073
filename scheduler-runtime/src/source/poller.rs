//! Reconciling a source in full. The work is done in turns, between which other tasks run.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::Duration;

use futures::FutureExt;
use smol_str::SmolStr;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep_until};

use super::follower::{Follower, backoff};
use crate::environment::failures::Duty;
use crate::model::error::Error;
use crate::model::source_object::SourceObject;
use crate::state::binding::{Reading, Sighting, Survey};

/// How many objects are looked at in one turn.
const TURN: usize = 256;

/// The least time between one poll and the next that a gap brings forward.
const REST: Duration = Duration::from_secs(1);

impl Follower {
    pub(super) async fn keep_polling(&self) {
        let (inbox, mut backoff) = (&self.inbox, backoff());
        loop {
            // This poll serves every request so far.
            _ = (inbox.gap.notified().now_or_never(), inbox.asked.notified().now_or_never());
            let askers = std::mem::take(&mut *inbox.askers.lock());
            let began = Instant::now();
            let result = self.poll().await;
            if inbox.note_poll() {
                self.ledger.let_jobs_run();
            }
            let ended = Instant::now();
            let (soonest, latest) = match &result {
                Ok(()) => {
                    backoff.reset();
                    self.engine.failures.note_success(&Duty::Poll(inbox.name.clone()));
                    // However many gaps there are, polling takes half of the time at most.
                    (ended + REST.max(ended - began), began + self.poll_interval)
                }
                Err(error) => {
                    self.report(None, error.to_string());
                    self.engine.failures.note_failure(Duty::Poll(inbox.name.clone()), error);
                    let retry = ended + backoff.next().min(self.poll_interval);
                    (retry, retry)
                }
            };
            askers.into_iter().for_each(|asker| _ = asker.send(result.clone()));
            tokio::select! {
                () = inbox.asked.notified() => {}
                () = inbox.gap.notified().then(|()| sleep_until(soonest)) => {}
                () = sleep_until(latest) => {}
            }
        }
    }

    async fn poll(&self) -> Result<(), Error> {
        let began = self.ledger.sequence().await?;
        let listed = self.objects.list(self.timeout).await.map_err(Error::source);
        if listed.is_ok() {
            *self.last_listing.lock() = began;
        }
        // Plans are marked even while listings fail.
        let Survey { versions, unmarked } = self.ledger.survey().await?;
        for (position, job) in unmarked.into_iter().enumerate() {
            if !self.inbox.failed_marks.lock().contains(&job) {
                self.inbox.marks.put(job);
            }
            pace(position).await;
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
            pace(position).await;
        }

        let reading = Reading { began, is_fetch: false, is_overtaken: false };
        let changes = objects.into_values().map(|Listed { object, is_followed }| {
            (is_followed || !object.is_deleted).then(|| self.sighting_of(&object, reading))?
        });
        // Removals come last, since enough of them put this reading in doubt.
        let removals = absent.into_iter().map(|id| Some(self.absence_of(&id)));
        let removed = self.apply_in_turns(changes.chain(removals), reading).await?;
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

    async fn apply_in_turns(
        &self,
        sightings: impl Iterator<Item = Option<Sighting>>,
        reading: Reading,
    ) -> Result<usize, Error> {
        let (mut some, mut removed) = (Vec::new(), 0);
        for (position, sighting) in sightings.enumerate() {
            some.extend(sighting);
            if some.len() == TURN {
                removed += self.apply(std::mem::take(&mut some), reading).await?;
            }
            pace(position).await;
        }
        Ok(removed + self.apply(some, reading).await?)
    }
}

struct Listed {
    object: SourceObject,
    /// The survey has it.
    is_followed: bool,
}

/// Ends a turn after every so many positions.
async fn pace(position: usize) {
    if position % TURN == TURN - 1 {
        // glibc puts off merging small freed blocks until a large one is asked for. Left to the
        // end, those of 100,000 objects hold the thread for 40 ms.
        drop(std::hint::black_box(Vec::<u8>::with_capacity(4096)));
        yield_now().await;
    }
}

/// A listing that was read in pages may have an object twice.
async fn latest_of(listed: Vec<SourceObject>) -> HashMap<SmolStr, Listed> {
    // A map that grew as it was filled would take a long turn to do so.
    let mut latest = HashMap::<_, Listed>::with_capacity(listed.len());
    for (position, object) in listed.into_iter().enumerate() {
        let age = |object: &SourceObject| (object.version, object.is_deleted);
        match latest.entry(object.id.clone()) {
            Entry::Occupied(other) if age(&other.get().object) >= age(&object) => {}
            entry => _ = entry.insert_entry(Listed { object, is_followed: false }),
        }
        pace(position).await;
    }
    latest
}
