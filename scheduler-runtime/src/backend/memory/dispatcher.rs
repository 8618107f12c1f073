//! The task that starts the next run of a job's queue, or of a lane of runs that have no job, and then
//! stays with that run. While the run waits for a permit there is no task, only a
//! [ticket](crate::environment::limiter::Ticket) that spawns one when its turn comes.

use std::future::poll_fn;
use std::sync::{Arc, Weak};
use std::task::{Poll, Wake, Waker};

use super::engine::Engine;
use super::entry::Entry;
use crate::state::lane::Lane;

#[derive(Clone)]
pub(super) enum Dispatcher {
    Job(Weak<Entry>),
    Standalone(Lane),
}

struct Waiting(Weak<Engine>, Dispatcher);

impl Dispatcher {
    pub fn spawn(self, engine: &Arc<Engine>) {
        let own = Arc::clone(engine);
        engine.runtime.spawn(async move {
            let launch = poll_fn(|cx| {
                Poll::Ready(match &self {
                    Self::Job(entry) => entry.upgrade().and_then(|entry| entry.launch_next(cx)),
                    Self::Standalone(lane) => own.launch_next(lane, cx),
                })
            });
            if let Some(run) = launch.await {
                run.await;
            }
        });
        engine.share_last_woken();
    }

    pub fn into_waker(self, engine: &Arc<Engine>) -> Waker {
        Arc::new(Waiting(Arc::downgrade(engine), self)).into()
    }
}

impl Wake for Waiting {
    fn wake(self: Arc<Self>) {
        self.0.upgrade().inspect(|engine| self.1.clone().spawn(engine));
    }
}
