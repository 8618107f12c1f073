//! Reconciling a source in full. The work is done in turns, between which other tasks run.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::Duration;

use futures::FutureExt;
use smol_str::SmolStr;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep_until};

use super::SourceObject;
use super::follower::{Follower, backoff};
use crate::engine::{Reading, Sighting, Survey};
use crate::error::Error;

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
                    // However many gaps there are, polling takes half of the time at most.
                    (ended + REST.max(ended - began), began + self.poll_interval)
                }
                Err(error) => {
                    self.report(None, error.to_string());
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
        let reading = Reading { began: self.ledger.stamp().await?, is_fetch: false };
        let listed = self.objects.list(self.timeout).await.map_err(Error::source);
        // Plans are marked even while listings fail.
        let Survey { mut versions, unmarked } = self.ledger.survey().await?;
        for job in unmarked.into_iter().filter(|job| !self.inbox.failed_marks.lock().contains(job))
        {
            self.inbox.marks.put(job);
        }
        let objects = latest_of(listed?).await;
        self.reported.lock().retain(|id, _| objects.contains_key(id));

        let mut changes = Vec::new();
        for (position, object) in objects.into_values().enumerate() {
            let is_settled = match versions.remove(&object.id) {
                None => object.is_deleted,
                Some(followed) => !object.is_deleted && followed >= Some(object.version),
            };
            if !is_settled {
                changes.extend(self.sighting_of(&object));
            }
            self.end_turn(position, &mut changes, reading).await?;
        }
        for (position, id) in versions.into_keys().enumerate() {
            changes.push(self.absence_of(&id));
            self.end_turn(position, &mut changes, reading).await?;
        }
        self.apply(changes, reading).await
    }

    async fn end_turn(
        &self,
        position: usize,
        changes: &mut Vec<Sighting>,
        reading: Reading,
    ) -> Result<(), Error> {
        if changes.len() == TURN {
            self.apply(std::mem::take(changes), reading).await?;
        }
        if position % TURN == TURN - 1 {
            yield_now().await;
        }
        Ok(())
    }
}

/// A listing that was read in pages may have an object twice.
async fn latest_of(listed: Vec<SourceObject>) -> HashMap<SmolStr, SourceObject> {
    let mut latest = HashMap::<_, SourceObject>::with_capacity(listed.len());
    for (position, object) in listed.into_iter().enumerate() {
        let age = |object: &SourceObject| (object.version, object.is_deleted);
        match latest.entry(object.id.clone()) {
            Entry::Occupied(other) if age(other.get()) >= age(&object) => {}
            entry => _ = entry.insert_entry(object),
        }
        if position % TURN == TURN - 1 {
            yield_now().await;
        }
    }
    latest
}
