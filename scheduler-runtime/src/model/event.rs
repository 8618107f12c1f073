use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use futures::stream::{self, Stream, StreamExt};
use parking_lot::RwLock;
use scheduler_core::TriggerError;
use tokio::sync::broadcast::{self, error::RecvError};
use tokio::task::coop;

use super::outcome::{Outcome, SkipReason};
use super::run::{FinishedRun, RunInfo};
use crate::model::sync_stream::SyncStream;

/// How far a listener may fall behind.
const BACKLOG: usize = 16_384;

/// Something that happened in the scheduler.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A run has passed its middleware, and its first attempt begins. A plain function may yet
    /// wait for a thread, and be skipped meanwhile.
    #[non_exhaustive]
    Started {
        /// Which run.
        run: RunInfo,
        /// How long after it was due it started.
        lateness: Duration,
    },
    /// A run has ended in any way but being skipped.
    Finished(FinishedRun),
    /// A run ended without its handler being called.
    #[non_exhaustive]
    Skipped {
        /// Which run.
        run: RunInfo,
        /// Why.
        reason: SkipReason,
    },
    /// A workflow's step has started: see [`RunInfo::step`].
    #[non_exhaustive]
    StepStarted {
        /// Which step of which run.
        run: RunInfo,
    },
    /// A workflow's step has ended, or has been skipped.
    StepFinished(FinishedRun),
    /// Slots passed unseen, and the misfire policy dropped some.
    #[non_exhaustive]
    Misfired {
        /// The job.
        job_id: String,
        /// The trigger.
        trigger_id: String,
        /// How many slots will not run.
        dropped: u64,
    },
    /// An attempt failed, or a stored run was cut off, and another attempt will follow.
    #[non_exhaustive]
    Retrying {
        /// Which run, or which step.
        run: RunInfo,
        /// The attempt that failed, from 1.
        attempt: u32,
        /// How it failed.
        outcome: Outcome,
        /// The wait before the next.
        delay: Duration,
    },
    /// A job was added, removed or altered.
    #[non_exhaustive]
    JobChanged {
        /// The job.
        job_id: String,
        /// What happened to it.
        change: JobChange,
    },
    /// A trigger has ended because its next slot couldn't be found.
    #[non_exhaustive]
    TriggerFailed {
        /// The job.
        job_id: String,
        /// The trigger.
        trigger_id: String,
        /// Why.
        error: TriggerError,
    },
    /// A stored job's row can't be read. It is left as it is, and the job doesn't run.
    #[non_exhaustive]
    JobUnreadable {
        /// The job.
        job_id: String,
        /// What is wrong with the row.
        error: String,
    },
    /// A call of a source failed, and will be made up for; or one of its objects isn't valid, and
    /// keeps its last good schedule. Each node reports an invalid version once.
    #[non_exhaustive]
    SourceFailed {
        /// The source's name.
        source: String,
        /// The object, if it is about one.
        object_id: Option<String>,
        /// What went wrong.
        error: String,
    },
    /// This listener fell more than 16,384 events behind, and lost the oldest.
    #[non_exhaustive]
    Lagged {
        /// How many it lost.
        missed: u64,
    },
    /// A handler has [put its run off](crate::JobContext::snooze).
    #[non_exhaustive]
    Snoozed {
        /// Which run, or which step.
        run: RunInfo,
        /// The wait before it runs again.
        delay: Duration,
    },
}

impl Event {
    pub(crate) fn of_end(run: FinishedRun) -> Self {
        match run {
            run if run.info.is_step() => Self::StepFinished(run),
            FinishedRun { info, outcome: Outcome::Skipped(reason), .. } => {
                Self::Skipped { run: info, reason }
            }
            run => Self::Finished(run),
        }
    }
}

/// What happened to a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum JobChange {
    /// It is new.
    Added,
    /// It was replaced by a different one, or gained or lost a trigger.
    Updated,
    /// It is gone.
    Removed,
    /// It, its group or the scheduler was paused.
    Paused,
    /// Nothing pauses it any more.
    Resumed,
}

/// The scheduler's events from the moment this was made, as a [`Stream`] that ends after shutdown.
///
/// Jobs never wait for a listener. One that falls behind gets [`Event::Lagged`].
pub struct Events {
    stream: SyncStream<Event>,
    bus: Arc<Bus>,
}

impl Events {
    /// The next event, or `None` once the scheduler has stopped. It is cancel safe.
    pub async fn recv(&mut self) -> Option<Event> {
        self.next().await
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        self.stream.poll_next_unpin(cx)
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.bus.listeners.fetch_sub(1, Relaxed);
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}

/// The sending side. Dropping it, or closing it, ends every stream.
#[derive(Default)]
pub(crate) struct Publisher(Arc<Bus>);

#[derive(Default)]
struct Bus {
    listeners: AtomicUsize,
    channel: RwLock<Channel>,
}

#[derive(Default)]
enum Channel {
    /// The buffer is allocated for the first listener.
    #[default]
    Unused,
    Open(broadcast::Sender<Arc<Event>>),
    Closed,
}

impl Publisher {
    #[inline]
    pub fn is_heard(&self) -> bool {
        self.0.listeners.load(Relaxed) > 0
    }

    #[inline]
    pub fn emit(&self, event: impl FnOnce() -> Event) {
        if self.is_heard() {
            self.send(event());
        }
    }

    fn send(&self, event: Event) {
        if let Channel::Open(sender) = &*self.0.channel.read() {
            _ = sender.send(Arc::new(event));
        }
    }

    pub fn subscribe(&self) -> Events {
        let mut channel = self.0.channel.write();
        if matches!(*channel, Channel::Unused) {
            *channel = Channel::Open(broadcast::Sender::new(BACKLOG));
        }
        let stream = match &*channel {
            Channel::Open(sender) => {
                SyncStream::new(stream::unfold((sender.subscribe(), 0), receive).fuse().boxed())
            }
            _ => SyncStream::new(stream::empty().boxed()),
        };
        self.0.listeners.fetch_add(1, Relaxed);
        Events { stream, bus: Arc::clone(&self.0) }
    }

    pub fn close(&self) {
        *self.0.channel.write() = Channel::Closed;
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.close();
    }
}

type Listener = (broadcast::Receiver<Arc<Event>>, u8);

async fn receive((mut receiver, count): Listener) -> Option<(Event, Listener)> {
    // At one unit of Tokio's budget for each event, a listener would get fewer events in its turn
    // than a worker sends in its own, and fall behind however quick it is.
    if count.is_multiple_of(32) {
        coop::consume_budget().await;
    }
    let event = match coop::unconstrained(receiver.recv()).await {
        Ok(event) => Arc::unwrap_or_clone(event),
        Err(RecvError::Lagged(missed)) => Event::Lagged { missed },
        Err(RecvError::Closed) => return None,
    };
    Some((event, (receiver, count.wrapping_add(1))))
}
