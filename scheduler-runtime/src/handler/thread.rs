//! Runs a plain function off the async threads.
//!
//! The function gets a thread of its own, because a runtime that is being dropped waits for its
//! blocking pool, and an abandoned function would keep the process alive. A task of that pool
//! waits for it until it returns or is abandoned. That bounds how many run at once, and keeps
//! a paused clock from running ahead of them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tracing::Span;

use super::active_run::ActiveRun;
use super::function::Body;
use crate::environment::run_control::Flag;
use crate::model::outcome::{Outcome, SkipReason};
use crate::state::progress::Clearance;

/// Marks the run as held by a thread for as long as it lives.
struct OnThread(ActiveRun);

/// Releases the waiting task when dropped.
struct Dismissal(mpsc::Sender<()>);

pub(crate) fn on_thread(run: &ActiveRun, function: Box<dyn FnOnce() -> Outcome + Send>) -> Body {
    let run = OnThread(run.controlled());
    run.0.control().set(Flag::ON_THREAD, true);
    let (answer, answered) = oneshot::channel();
    let (dismiss, dismissed) = mpsc::channel();
    let (when_done, when_dropped) = (Dismissal(dismiss.clone()), Dismissal(dismiss));
    let (runtime, span, subscriber) =
        (Handle::current(), Span::current(), tracing::dispatcher::get_default(Clone::clone));
    let work = move || {
        let _in_runtime = runtime.enter();
        let call = AssertUnwindSafe(|| run.withdrawal().unwrap_or_else(function));
        let outcome =
            tracing::dispatcher::with_default(&subscriber, || span.in_scope(|| catch_unwind(call)));
        drop(run);
        _ = answer.send(outcome.unwrap_or_else(Outcome::panicked));
        drop(when_done);
    };
    let waiter = tokio::task::spawn_blocking(move || {
        std::thread::Builder::new()
            .name("scheduler-job".to_owned())
            .spawn(work)
            .map(|_| _ = dismissed.recv())
    });
    Box::pin(async move {
        let _when_dropped = when_dropped;
        match answered.await {
            Ok(outcome) => outcome,
            Err(_) => match waiter.await {
                Ok(Err(error)) => {
                    Outcome::failed(format_args!("no thread could be started: {error}"))
                }
                _ => Outcome::Skipped(SkipReason::Shutdown),
            },
        }
    })
}

impl OnThread {
    /// The wait for a thread may have been long.
    fn withdrawal(&self) -> Option<Outcome> {
        let clearance = self.0.clearance();
        self.0.mark_begun();
        if let Clearance::End(outcome) = clearance { Some(outcome) } else { None }
    }
}

impl Drop for OnThread {
    fn drop(&mut self) {
        self.0.control().alert(Flag::ON_THREAD, false);
    }
}

impl Drop for Dismissal {
    fn drop(&mut self) {
        _ = self.0.send(());
    }
}
