//! A started run on its task: polled inside its span, and dropped if it outstays a cancellation.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};

use futures::FutureExt;
use scheduler_core::internal::Now;
use tokio::time::Sleep;
use tracing::Span;

use super::attempt::GRACE;
use super::contained::Contained;
use super::firing::{Ending, Start};
use super::record::Run;
use super::shutdown::Fate;
use super::{Services, worker};
use crate::context::JobContext;
use crate::event::Event;
use crate::handler::Invocation;
use crate::middleware::Next;
use crate::outcome::{CancelReason, Outcome};

pub(super) struct Flight {
    run: Arc<Run>,
    body: Contained,
    span: Span,
    /// Set once a cancel request has been seen.
    grace: Option<Pin<Box<Sleep>>>,
    /// The body is the middleware and retry loop, which judges the handler's outcome itself.
    is_layered: bool,
    is_watching: bool,
    /// It has just been polled, and its task must give way before it is polled again.
    is_fresh: bool,
    was_slow: bool,
}

impl Flight {
    /// Polls the run once, and returns it unless that ended it. Brings `now` up to date.
    #[inline]
    pub fn launch(
        start: Start,
        services: &Arc<Services>,
        cx: &mut Context<'_>,
        now: &mut Now,
    ) -> Option<Self> {
        let Start { run, handler } = start;
        let span = tracing::info_span!(parent: None, "job", id = run.job_id(), run = %run.id());
        let settings = run.settings();
        let is_layered = !services.middleware.is_empty()
            || !settings.middleware.is_empty()
            || settings.policy.timeout.is_some()
            || settings.policy.retries > 0;
        let entered = span.enter();
        let body = Contained::new(|| {
            // Owned here, so that a panic in the destructor of a removed job's handler is caught.
            let handler = handler;
            if is_layered {
                run.control.lock().attempts = 0;
                let context = JobContext { run: Arc::clone(&run), attempt: None };
                return Ok(Box::pin(
                    Next { context, handler, services: Arc::clone(services), depth: 0 }.run(),
                ));
            }
            run.announce_start();
            handler.start(&Invocation { run: &run, attempt: None, state: &services.state })
        });
        drop(entered);

        let mut flight = Self {
            run,
            body,
            span,
            grace: None,
            is_layered,
            is_watching: false,
            is_fresh: true,
            was_slow: false,
        };
        let polled = flight.poll_run(cx);
        *now = flight.run.engine()?.clock.read();
        flight.was_slow = now.steady - flight.run.started.steady > worker::SLOW;
        match polled {
            Poll::Ready((outcome, fate)) => flight.finish(outcome, fate, *now),
            Poll::Pending => return Some(flight),
        }
        None
    }

    #[inline]
    fn poll_run(&mut self, cx: &mut Context<'_>) -> Poll<(Outcome, Fate)> {
        let _entered = self.span.enter();
        let polled = self
            .body
            .poll_unpin(cx)
            .map(|outcome| if self.is_layered { outcome } else { self.run.judge(outcome) });
        if !self.run.is_alerted.load(Ordering::Acquire) {
            match polled {
                Poll::Ready(outcome) => return Poll::Ready((outcome, Fate::Ended)),
                Poll::Pending if self.is_watching => {
                    self.run.mark_begun();
                    return Poll::Pending;
                }
                Poll::Pending => {}
            }
        }

        let mut control = self.run.control.lock();
        control.waker.get_or_insert_with(|| cx.waker().clone());
        self.is_watching = true;
        let (is_on_thread, is_overdue, is_cancel_requested) =
            (control.is_on_thread, control.is_overdue, control.is_cancel_requested);
        drop(control);
        if !is_on_thread {
            self.run.mark_begun();
        }

        let (reason, fate) = match polled {
            _ if is_on_thread && is_overdue => (CancelReason::Shutdown, Fate::Abandoned),
            // A middleware has given up on a plain function. The run lasts as long as its thread.
            Poll::Ready(outcome) if is_on_thread => {
                self.body = Contained::ready(outcome);
                return Poll::Pending;
            }
            Poll::Ready(outcome) => return Poll::Ready((outcome, Fate::Ended)),
            Poll::Pending if is_overdue => (CancelReason::Shutdown, Fate::Dropped),
            Poll::Pending if is_cancel_requested && !is_on_thread => {
                // Layers drop the handler after one grace, and get another to see its outcome.
                let grace = if self.is_layered { GRACE * 2 } else { GRACE };
                std::task::ready!(
                    self.grace
                        .get_or_insert_with(|| Box::pin(tokio::time::sleep(grace)))
                        .poll_unpin(cx)
                );
                (CancelReason::Requested, Fate::Ended)
            }
            Poll::Pending => return Poll::Pending,
        };
        Poll::Ready((self.body.abort().unwrap_or(Outcome::Cancelled(reason)), fate))
    }

    #[inline]
    fn finish(&self, outcome: Outcome, fate: Fate, now: Now) {
        if !outcome.is_success() {
            let (parent, job) = (&self.span, self.run.job_id());
            match outcome.error() {
                Some(_) => {
                    tracing::error!(parent: parent, job, outcome = outcome.to_string(), "the run failed")
                }
                None => {
                    tracing::info!(parent: parent, job, outcome = outcome.to_string(), "the run ended early")
                }
            }
        }
        if let Some(entry) = &self.run.entry {
            entry.finish(&self.run, Ending { outcome, fate, was_slow: self.was_slow, now });
        }
    }
}

impl Future for Flight {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if std::mem::take(&mut self.is_fresh) {
            return Poll::Pending;
        }
        let (outcome, fate) = std::task::ready!(self.poll_run(cx));
        if let Some(engine) = self.run.engine() {
            self.finish(outcome, fate, engine.clock.read());
        }
        Poll::Ready(())
    }
}

impl Run {
    #[inline]
    pub(super) fn announce_start(&self) {
        if let Some(engine) = self.engine() {
            engine.events.emit(|| Event::Started { run: self.info(), lateness: self.lateness() });
        }
    }

    /// An error that follows a cancellation means that the run was cut off, not that it failed.
    #[inline]
    pub(super) fn judge(&self, outcome: Outcome) -> Outcome {
        let Outcome::Failed(failure) = &outcome else { return outcome };
        let Some(reason) = self.cancel_reason() else { return outcome };
        tracing::info!(
            job = self.job_id(),
            error = failure.message(),
            "the handler returned an error after it was cancelled"
        );
        Outcome::Cancelled(reason)
    }
}
