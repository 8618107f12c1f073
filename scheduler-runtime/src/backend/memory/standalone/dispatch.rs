//! Starting the runs that have no job.
//!
//! A lane has one [dispatcher](crate::backend::memory::dispatcher) or ticket. So handlers and keys take
//! turns with each other and with the jobs, however long their lanes.

use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::MutexGuard;
use scheduler_core::internal::{Micros, Now, Timeline};
use smol_str::SmolStr;

use super::queue::{RunQueue, Wakeups};
use super::run::StandaloneRun;
use crate::backend::memory::dispatcher::Dispatcher;
use crate::backend::memory::engine::Engine;
use crate::environment::Environment;
use crate::environment::limiter::Permit;
use crate::environment::run_control::RunControl;
use crate::executor::run_future::RunFuture;
use crate::handler::active_run::{ActiveRun, RunSpec};
use crate::handler::host::{Ending, RunHost, StepHost};
use crate::handler::services::Services;
use crate::model::run::{RunId, RunInfo};
use crate::state::lane::Lane;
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
        if self.dispatch(queue) {
            self.wake_driver();
        }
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
        self.dispatch(queue);
        waits
    }

    /// Unlocks the queue, and gives its new lanes a ticket or a dispatcher. Returns whether it has an earlier
    /// timer than before.
    fn dispatch(self: &Arc<Self>, mut queue: MutexGuard<'_, RunQueue>) -> bool {
        let Wakeups { mut lanes, has_earlier_timer, spent } = queue.take_wakeups();
        lanes.retain(|lane| {
            let needs_permit = self.limiter.applies_to(&lane.limits);
            if let Some(ticket) = queue.ticket(lane).filter(|_| needs_permit) {
                let waker = Dispatcher::Standalone(lane.clone()).into_waker(self);
                *ticket = Some(self.limiter.join(lane.clone(), Some(waker)));
            }
            !needs_permit
        });
        drop(queue);
        if let Some(ticket) = spent {
            drop(ticket);
            self.share_last_woken();
        }
        lanes.into_iter().for_each(|lane| Dispatcher::Standalone(lane).spawn(self));
        has_earlier_timer
    }

    /// Starts the lane's first run, if its turn has come.
    pub(in crate::backend::memory) fn launch_next(
        self: &Arc<Self>,
        lane: &Lane,
        cx: &mut Context<'_>,
    ) -> Option<RunFuture> {
        // Shutdown waits for the user's state to be let go of.
        let _awaited = self.shutdown.hold();
        let services = self.services().ok()?;
        let (host, spec, handler) = self.change_queue(|queue| {
            self.check_open().ok()?;
            let waker = || Dispatcher::Standalone(lane.clone()).into_waker(self);
            let permit = match queue.ticket(lane)? {
                Some(ticket) => Some(ticket.redeem(1, waker)?),
                None => None,
            };
            // Under the lock, so that it is no earlier than the call that enqueued the run.
            let started = self.clock.sync();
            let run = queue.start_next(lane, |run| new_control(run, permit, started))?;
            let (settings, control) = (run.work.settings.clone(), Arc::clone(run.control()?));
            let spec = RunSpec { firing: run.firing, started, settings, control: control.into() };
            let host = StandaloneHost {
                engine: Arc::clone(self),
                info: run.info.clone(),
                #[cfg(feature = "metrics")]
                label: run.work.label(),
            };
            Some((host, spec, Arc::clone(&run.work.handler)))
        })?;
        let (host, mut now) = (Arc::new(host), spec.started);
        #[cfg(feature = "metrics")]
        crate::environment::metrics::started(&host.label, now.wall - spec.firing.slot.due);
        RunFuture::launch(ActiveRun { host, spec }, handler, (self, &services), cx, &mut now)
    }
}

fn new_control(run: &StandaloneRun, permit: Option<Permit>, started: Now) -> Arc<RunControl> {
    let details = Box::<RunDetails>::default();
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

    #[cfg(feature = "metrics")]
    fn metrics_label(&self) -> SmolStr {
        self.label.clone()
    }

    fn is_paused(&self) -> bool {
        self.engine.standalone.0.lock().get(self.info.id).is_some_and(|run| run.is_paused)
    }

    fn services(&self) -> Option<Arc<Services>> {
        self.engine.services().ok()
    }

    fn step_host(&self) -> Option<&dyn StepHost> {
        Some(&*self.engine)
    }

    fn finish(self: Arc<Self>, run: &RunSpec, ending: Ending) {
        self.end(run, ending);
    }
}
