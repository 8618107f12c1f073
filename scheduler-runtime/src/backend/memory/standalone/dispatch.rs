//! Starting the runs that have no job.
//!
//! A lane has one dispatcher: a task that waits for a permit of `max_concurrent_runs`, starts the
//! lane's first run and stays with it. So handlers take turns with each other and with the jobs,
//! however long their lanes.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use async_trait::async_trait;
use scheduler_core::internal::{Micros, Now, Timeline};
use smol_str::SmolStr;
use tokio::sync::OwnedSemaphorePermit;

use super::queue::{RunQueue, Wakeups};
use super::run::StandaloneRun;
use crate::backend::memory::engine::Engine;
use crate::environment::Environment;
use crate::environment::run_control::RunControl;
use crate::executor::run_future::RunFuture;
use crate::handler::active_run::{ActiveRun, RunSpec};
use crate::handler::host::{Ending, RunHost};
use crate::model::error::Error;
use crate::model::plan::{StepEnd, WorkflowPlan};
use crate::model::run::{RunId, RunInfo};
use crate::state::run::RunDetails;

/// How long the driver waits for the queue's lock, which a large call may hold for far longer than
/// the jobs' timers can wait.
const DRIVER_PATIENCE: Duration = Duration::from_micros(200);

/// How soon it then tries again.
const DRIVER_RETRY: Micros = 1_000;

/// How a run that has started reaches the queue.
pub(crate) struct StandaloneHost {
    pub engine: Arc<Engine>,
    pub(super) info: RunInfo,
    #[cfg(feature = "metrics")]
    pub(super) label: SmolStr,
}

impl Engine {
    /// Changes the queue, and sees that the runs which are due then start.
    pub(super) fn change_queue<T>(self: &Arc<Self>, change: impl FnOnce(&mut RunQueue) -> T) -> T {
        let mut queue = self.standalone.0.lock();
        let result = change(&mut queue);
        let Wakeups { lanes, has_earlier_timer } = queue.take_wakeups();
        drop(queue);
        if has_earlier_timer {
            self.wake_driver();
        }
        self.spawn_dispatchers(lanes);
        result
    }

    /// Lets the runs that have come due start. Returns how long the driver may sleep, by the wall
    /// clock and by the steady one.
    pub fn release_standalone(self: &Arc<Self>, now: Now) -> (Option<Micros>, Option<Micros>) {
        let Some(mut queue) = self.standalone.0.try_lock_for(DRIVER_PATIENCE) else {
            return (None, Some(DRIVER_RETRY));
        };
        queue.release(now);
        let mut wait = |timeline| queue.wait(timeline, now).map(|wait| wait.max(0));
        let waits = (wait(Timeline::Wall), wait(Timeline::Steady));
        let lanes = queue.take_wakeups().lanes;
        drop(queue);
        self.spawn_dispatchers(lanes);
        waits
    }

    fn spawn_dispatchers(self: &Arc<Self>, lanes: impl IntoIterator<Item = SmolStr>) {
        for lane in lanes {
            let engine = Arc::clone(self);
            self.runtime.spawn(async move {
                let mut permit = engine.wait_for_permit().await;
                let launch =
                    poll_fn(|cx| Poll::Ready(engine.launch_next(&lane, permit.take(), cx)));
                if let Some(run) = launch.await {
                    run.await;
                }
            });
            self.share_last_woken();
        }
    }

    fn launch_next(
        self: &Arc<Self>,
        lane: &SmolStr,
        permit: Option<OwnedSemaphorePermit>,
        cx: &mut Context<'_>,
    ) -> Option<RunFuture> {
        // Shutdown waits for the user's state to be let go of.
        let _awaited = self.shutdown.hold();
        let services = self.services().ok()?;
        let (info, spec, handler) = self.change_queue(|queue| {
            self.check_open().ok()?;
            // Under the lock, so that it is no earlier than the call that enqueued the run.
            let started = self.clock.sync();
            let run = queue.start_next(lane, |run| new_control(run, permit, started))?;
            let (settings, control) = (run.work.settings.clone(), Arc::clone(run.control()?));
            let spec = RunSpec { firing: run.firing, started, settings, control: control.into() };
            Some((run.info.clone(), spec, Arc::clone(&run.work.handler)))
        })?;
        let mut now = spec.started;
        #[cfg(feature = "metrics")]
        crate::environment::metrics::started(lane, now.wall - spec.firing.slot.due);
        let host = Arc::new(StandaloneHost {
            engine: Arc::clone(self),
            info,
            #[cfg(feature = "metrics")]
            label: lane.clone(),
        });
        RunFuture::launch(ActiveRun { host, spec }, handler, (self, &services), cx, &mut now)
    }
}

fn new_control(
    run: &StandaloneRun,
    permit: Option<OwnedSemaphorePermit>,
    started: Now,
) -> Arc<RunControl> {
    let details = Box::new(RunDetails { trigger_id: None, data: None });
    let control = RunControl::new(run.firing.number, run.firing.slot.scheduled, Some(details));
    _ = control.started.set(started.wall);
    if permit.is_some() {
        control.extras().permit = permit;
    }
    Arc::new(control)
}

impl StandaloneHost {
    pub fn run_id(&self) -> RunId {
        self.info.id
    }
}

#[async_trait]
impl RunHost for StandaloneHost {
    fn environment(&self) -> Option<&Environment> {
        Some(&self.engine)
    }

    fn job_id(&self) -> &SmolStr {
        &self.info.job_id
    }

    fn job_key(&self) -> u64 {
        self.info.id.job
    }

    fn is_paused(&self) -> bool {
        self.engine.standalone.0.lock().get(self.info.id).is_some_and(|run| run.is_paused)
    }

    async fn step_ends(
        &self,
        plan: &Arc<WorkflowPlan>,
        steps: Vec<usize>,
    ) -> Result<HashMap<usize, StepEnd>, Error> {
        Ok(self.engine.workflows.ends_of(plan.run.id, steps))
    }

    fn finish(self: Arc<Self>, run: &RunSpec, ending: Ending) {
        self.end(run, ending);
    }
}
