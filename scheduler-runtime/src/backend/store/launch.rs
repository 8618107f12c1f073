//! A claimed run on this node. It has a stand-in for its job, and flies as any run does.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use scheduler_core::internal::Micros;
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;

use super::StoreNode;
use super::job::StoredJob;
use super::report::Report;
use super::runs::Completion;
use super::workflow::plans::Found;
use super::workflow::steps::StepId;
use crate::backend::engine::Services;
use crate::executor::run_future::RunFuture;
use crate::handler::active_run::Firing;
use crate::handler::function::Callable;
use crate::handler::job::Settings;
use crate::handler::record::{Lease, RunControl, RunDetails};
use crate::state::firing::Start;
use crate::state::job::Entry;

/// What a job's runs need of this node.
pub(super) struct Runnable {
    handler: Arc<dyn Callable>,
    settings: Option<Arc<Settings>>,
    data: Option<Arc<Value>>,
}

/// A run that will be this node's if the transaction commits.
pub(super) struct Claim {
    entry: Arc<Entry>,
    firing: Firing,
    record: RunControl,
    handler: Arc<dyn Callable>,
    fence: u64,
}

impl Claim {
    pub fn new(job: &StoredJob, position: usize, code: &Runnable, grace: Duration) -> Option<Self> {
        let (run, stored) = (&job.active[position], job.entry.lock());
        let fence = run.fence()?;
        let mut record = RunControl::new(run.firing.number, run.firing.slot.scheduled);
        record.details = run.details().map(|RunDetails { trigger_id, data, .. }| {
            Box::new(RunDetails {
                trigger_id: trigger_id.clone(),
                data: data.clone(),
                reply: None.into(),
            })
        });
        (record.settings, record.job_data) = (code.settings.clone(), code.data.clone());
        record.lease = Some(Box::new(Lease {
            key: job.key,
            fence,
            attempt: run.attempt_state.attempt,
            grace,
        }));

        let entry = Entry::new(&job.entry.engine, job.id().clone(), 0, 0);
        let mut stand_in = entry.lock();
        (stand_in.handler, stand_in.is_declared) = (stored.handler.clone(), stored.is_declared);
        stand_in.settings = code.settings.clone();
        drop(stand_in);
        Some(Self { entry, firing: run.firing, record, handler: Arc::clone(&code.handler), fence })
    }
}

impl StoreNode {
    pub(super) fn code_for(
        &self,
        job: &mut StoredJob,
        plans: &Found,
        services: &Services,
    ) -> Option<Runnable> {
        let (mut settings, mut data) = {
            let stored = job.entry.lock();
            (stored.settings.clone(), stored.data().cloned())
        };
        if let Some(StepId { run, step }) = StepId::parse(job.id()) {
            let plan = match plans.get(&run)? {
                Ok(stored) => &stored.plan,
                Err(fault) => {
                    job.set_aside(fault.clone());
                    return None;
                }
            };
            (settings, data) = (Some(Arc::new(plan.settings(step))), plan.data_for(step));
        }
        let stored = job.entry.lock();
        let registered_as = stored.registration().unwrap_or_else(|| job.id().clone());
        let registration =
            if job.is_held { Some(self.registration(&registered_as)?) } else { None };
        let code = registration.as_ref().map(|registration| &registration.code);
        let name = stored.handler.as_ref()?.name();
        let (handler, middleware) = match name.and_then(|name| services.handlers.get(name)) {
            Some(named) => {
                (named.for_job(), code.map_or(named.middleware(), |code| &code.middleware))
            }
            None if name.is_some() && stored.role().is_none() => return None,
            // A step of an older graph has whatever code this node has for a step of its name.
            None => (code?.handler.clone()?, &code?.middleware),
        };
        if !middleware.is_empty() {
            let middleware = middleware.clone();
            settings =
                Some(Arc::new(Settings { middleware, ..Settings::or_default(&settings).clone() }));
        }
        Some(Runnable { handler, settings, data })
    }

    /// `asked_at` is a time, on the monotonic clock, before the lease began.
    pub(super) fn launch(
        &self,
        claim: Claim,
        room: OwnedSemaphorePermit,
        permit: Option<OwnedSemaphorePermit>,
        asked_at: Micros,
        services: &Arc<Services>,
    ) {
        let Claim { entry, firing, record, handler, fence } = claim;
        if permit.is_some() {
            record.extras().permit = permit;
        }
        let record = Arc::new(record);
        let lost_at = self.hold_lease(fence, &entry, &record, room, asked_at);
        let (node, services) = (self.clone(), Arc::clone(services));
        // Shutdown waits for the user's state to be let go of.
        let awaited = self.engine.shutdown.hold();
        self.engine.runtime.spawn(async move {
            let mut now = node.now();
            {
                let mut job = entry.lock();
                if node.engine.shutdown.has_begun() || now.steady >= lost_at {
                    record.extras().permit = None;
                    return node.report(Report::end(
                        entry.id.clone(),
                        fence,
                        Completion::Unstarted,
                    ));
                }
                job.running.records().push(Arc::clone(&record));
                #[cfg(feature = "metrics")]
                crate::environment::metrics::started(
                    job.label(),
                    scheduler_core::internal::to_duration(now.wall - firing.slot.due),
                );
            }
            let mut start = Some((entry, Start { firing, record: Some(record), handler }));
            let launching = poll_fn(|cx| {
                let launch =
                    |(entry, start)| RunFuture::launch(entry, start, &services, cx, &mut now);
                Poll::Ready(start.take().and_then(launch))
            });
            let run_future = launching.await;
            drop((services, awaited));
            if let Some(run_future) = run_future {
                run_future.await;
            }
        });
    }
}
