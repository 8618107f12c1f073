//! Runs a plain function off the async threads.
//!
//! The function gets a thread of its own, because a runtime that is being dropped waits for its
//! blocking pool, and an abandoned function would keep the process alive. A task of that pool
//! stands in for it until it returns or is abandoned. That bounds how many run at once, and keeps
//! a paused clock from running ahead of them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tracing::Span;

use super::active_run::ActiveRun;
use super::function::Body;
use super::record::Flag;
use crate::model::outcome::{Outcome, SkipReason};

/// Marks the run as held by a thread for as long as it lives.
struct OnThread(ActiveRun);

/// Lets the stand-in go when dropped.
struct Dismissal(mpsc::Sender<()>);

pub(crate) fn on_thread(run: &ActiveRun, function: Box<dyn FnOnce() -> Outcome + Send>) -> Body {
    let run = OnThread(run.recorded());
    run.0.record().set(Flag::OnThread, true);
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

impl OnThread {
    /// The wait for a thread may have been long.
    fn withdrawal(&self) -> Option<Outcome> {
        let run = &self.0;
        let outcome =
            run.entry.as_ref()?.lock().withdrawal(run, run.attempts() <= run.first_attempt());
        run.mark_begun();
        outcome
    }
}

impl Drop for OnThread {
    fn drop(&mut self) {
        self.0.record().alert(Flag::OnThread, false);
    }
}

impl Drop for Dismissal {
    fn drop(&mut self) {
        _ = self.0.send(());
    }
}
