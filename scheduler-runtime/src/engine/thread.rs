//! Runs a plain function off the async threads.
//!
//! The function gets a thread of its own, because a runtime that is being dropped waits for its
//! blocking pool, and an abandoned function would keep the process alive. A task of that pool
//! stands in for it until it returns or is abandoned. That bounds how many run at once, and keeps
//! a paused clock from running ahead of them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};

use scheduler_core::internal::Arrival;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tracing::Span;

use super::record::Run;
use crate::handler::Body;
use crate::outcome::{Outcome, SkipReason};

/// Marks the run as held by a thread for as long as it lives.
struct OnThread(Arc<Run>);

/// Lets the stand-in go when dropped.
struct Dismissal(mpsc::Sender<()>);

pub(crate) fn on_thread(run: &Arc<Run>, function: Box<dyn FnOnce() -> Outcome + Send>) -> Body {
    run.alert(|control| control.is_on_thread = true);
    let run = OnThread(Arc::clone(run));
    let (answer, answered) = oneshot::channel();
    let (dismiss, dismissed) = mpsc::channel();
    let (when_done, when_dropped) = (Dismissal(dismiss.clone()), Dismissal(dismiss));
    let (runtime, span, subscriber) =
        (Handle::current(), Span::current(), tracing::dispatcher::get_default(Clone::clone));
    let work = move || {
        let _in_runtime = runtime.enter();
        let call = AssertUnwindSafe(|| run.0.withdrawal().map_or_else(function, Outcome::Skipped));
        let outcome =
            tracing::dispatcher::with_default(&subscriber, || span.in_scope(|| catch_unwind(call)));
        drop(run);
        _ = answer.send(outcome.unwrap_or_else(Outcome::panicked));
        drop(when_done);
    };
    let stand_in = tokio::task::spawn_blocking(move || {
        std::thread::Builder::new()
            .name("scheduler-job".to_owned())
            .spawn(work)
            .map(|_| _ = dismissed.recv())
    });
    Box::pin(async move {
        let _when_dropped = when_dropped;
        match answered.await {
            Ok(outcome) => outcome,
            Err(_) => match stand_in.await {
                Ok(Err(error)) => {
                    Outcome::failed(format_args!("no thread could be started: {error}"))
                }
                _ => Outcome::Skipped(SkipReason::Shutdown),
            },
        }
    })
}

impl Run {
    /// Why the function should not be called after all, now that it has a thread. A pause
    /// withdraws only what the schedule will bring again.
    fn withdrawal(&self) -> Option<SkipReason> {
        let is_first_attempt = self.attempts() == 1;
        let job = self.entry.as_ref()?.lock();
        let reason = match self.firing.arrival {
            _ if !is_first_attempt => None,
            _ if job.engine().shutdown.has_begun() => Some(SkipReason::Shutdown),
            _ if !job.exists() => Some(SkipReason::Removed),
            Arrival::Recurring(_) if job.is_paused() => Some(SkipReason::Paused),
            _ => None,
        };
        drop(job);
        self.mark_begun();
        reason
    }
}

impl Drop for OnThread {
    fn drop(&mut self) {
        self.0.alert(|control| control.is_on_thread = false);
    }
}

impl Drop for Dismissal {
    fn drop(&mut self) {
        _ = self.0.send(());
    }
}
