//! The steps that only [wait](crate::workflow::waits). They are in the queue so that they can be found, awaited and
//! cancelled as any run can. Only their workflows end them.

use std::sync::Arc;

use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use super::run::{Phase, StandaloneRun, Work};
use crate::backend::memory::engine::Engine;
use crate::model::event::Event;
use crate::model::run::FinishedRun;
use crate::model::status::RunStatus;
use crate::state::run::Firing;

pub(crate) struct Wait {
    pub status: RunStatus,
    /// Tells its workflow of a cancel request.
    pub token: CancellationToken,
}

impl Engine {
    /// Returns a future that is ready once the wait has been asked to stop, or has ended.
    pub fn begin_wait(
        self: &Arc<Self>,
        status: RunStatus,
        work: Work,
    ) -> WaitForCancellationFutureOwned {
        let (info, token) = (status.info.clone(), CancellationToken::new());
        let firing = Firing::within(&info, info.id.number, self.clock.read());
        let mut run = StandaloneRun::new(info.clone(), firing, work);
        run.phase = Phase::Waiting(Box::new(Wait { status, token: token.clone() }));
        self.change_queue(|queue| queue.insert(run));
        self.events.emit(|| Event::StepStarted { run: info });
        token.cancelled_owned()
    }

    /// The caller keeps the end under the workflow's lock, which it holds, and which a lookup takes next.
    pub fn end_wait(&self, end: &FinishedRun) {
        let run = self.standalone.0.lock().remove(end.info.id);
        self.events.emit(|| Event::of_end(end.clone()));
        let Some(run) = run else { return };
        if let Phase::Waiting(wait) = &run.phase {
            wait.token.cancel();
        }
        run.waiters.answer(end);
    }
}
