//! How the rest of the scheduler reaches a source's follower. It holds none of the user's values.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use scheduler_core::internal::closest;
use smol_str::SmolStr;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::id_queue::Queue;
use crate::model::error::{Error, ErrorKind};
use crate::model::source_object::split;

#[derive(Default)]
pub(crate) struct Inboxes {
    pub(crate) all: Vec<Arc<Inbox>>,
    pub(crate) followers: TaskTracker,
    pub(crate) closed: CancellationToken,
}

#[derive(Default)]
pub(crate) struct Inbox {
    pub name: SmolStr,
    #[cfg_attr(not(feature = "_store"), expect(dead_code))]
    route: SmolStr,
    has_polled: AtomicBool,
    /// The ids of the objects to fetch.
    pub fetches: Queue,
    /// The ids of the jobs whose plans are to be marked.
    pub marks: Queue,
    /// Those of them that wait for another try.
    pub failed_marks: Mutex<HashSet<SmolStr>>,
    pub mark_failed: Notify,
    /// A poll is wanted before its time.
    pub gap: Notify,
    /// The callers who wait for a poll.
    pub askers: Mutex<Vec<oneshot::Sender<Result<(), Error>>>>,
    pub asked: Notify,
}

impl Inbox {
    /// Returns whether it was the first.
    pub fn note_poll(&self) -> bool {
        !self.has_polled.swap(true, Relaxed)
    }

    pub fn retry_marks(&self) {
        self.failed_marks.lock().drain().for_each(|job| self.marks.put(job));
    }
}

impl Inboxes {
    /// Takes each source's name and the name of its handler.
    pub fn new(sources: impl Iterator<Item = (SmolStr, SmolStr)>) -> Self {
        let inbox = |(name, route)| Arc::new(Inbox { name, route, ..Inbox::default() });
        Self { all: sources.map(inbox).collect(), ..Self::default() }
    }

    fn find(&self, name: &str) -> Option<&Inbox> {
        self.all.iter().map(Arc::as_ref).find(|inbox| inbox.name == name)
    }

    /// A node that doesn't follow the source leaves it to the next poll of one that does.
    pub fn plan_ended(&self, job: &str) {
        self.find(split(job).0).inspect(|inbox| inbox.marks.put(job.into()));
    }

    /// Waits for a poll that begins after this call.
    pub async fn poll(&self, name: &str) -> Result<(), Error> {
        let inbox = self.find(name).ok_or_else(|| {
            let near = closest(name, self.all.iter().map(|inbox| inbox.name.as_str()));
            let hint = near.map(|near| format!("; did you mean {near:?}?")).unwrap_or_default();
            Error::new(ErrorKind::NotFound, format!("there is no source {name:?}{hint}"))
        })?;
        let (reply, answer) = oneshot::channel();
        inbox.askers.lock().push(reply);
        inbox.asked.notify_one();
        answer.await.unwrap_or_else(|_| Err(Error::stopped()))
    }

    /// Gives each plan that is still to be marked one more try.
    pub async fn mark_the_rest(&self) {
        self.all.iter().for_each(|inbox| inbox.retry_marks());
        for inbox in &self.all {
            inbox.marks.idle().await;
        }
    }

    /// Ends the followers, and waits until they have dropped the user's values.
    pub async fn close(&self) {
        self.closed.cancel();
        self.followers.close();
        self.followers.wait().await;
    }
}

#[cfg(feature = "_store")]
impl Inboxes {
    /// Stored jobs wait for their source's first poll, as their objects may have been deleted
    /// while no node was up.
    pub fn is_held_back(&self, route: &str) -> bool {
        self.all.iter().any(|inbox| inbox.route == route && !inbox.has_polled.load(Relaxed))
    }

    pub fn held_back(&self) -> Vec<SmolStr> {
        let routes = self.all.iter().map(|inbox| &inbox.route);
        routes.filter(|route| self.is_held_back(route)).cloned().collect()
    }
}
