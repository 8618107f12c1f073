//! A started run on its task: polled inside its span, and dropped if it outstays a cancellation.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures::FutureExt;
use scheduler_core::internal::Now;
use tokio::task::coop;
use tokio::time::{Sleep, sleep};
use tracing::Span;

use super::attempts::GRACE;
use crate::backend::engine::Services;
use crate::backend::memory::worker;
use crate::environment::shutdown::ShutdownEffect;
use crate::handler::active_run::ActiveRun;
use crate::handler::contained::Contained;
use crate::handler::context::JobContext;
use crate::handler::function::{Body, Callable, Invocation};
use crate::handler::middleware::Next;
use crate::handler::record::Flag;
use crate::model::event::Event;
use crate::model::outcome::{CancelReason, Outcome};
use crate::state::firing::{Ending, Start};
use crate::state::job::{Entry, LastRun};

/// A run that was pending at its first poll. Awaiting it yields the time at which it ended.
pub(crate) struct RunFuture {
    run: ActiveRun,
    body: Contained,
    span: Span,
    /// Set once a cancel request or the loss of its lease has been seen.
    grace: Option<Pin<Box<Sleep>>>,
    /// It has just been polled, and its task must give way before it is polled again.
    is_fresh: bool,
    pace: LastRun,
}

impl RunFuture {
    /// Polls the run once, and returns it unless that ended it. Brings `now` up to date.
    #[inline]
    pub fn launch(
        entry: Arc<Entry>,
        start: Start,
        services: &Arc<Services>,
        cx: &mut Context<'_>,
        now: &mut Now,
    ) -> Option<Self> {
        let Start { firing, record, handler } = start;
        let mut run = ActiveRun { entry: Some(entry), firing, started: *now, record };
        let span = tracing::info_span!(parent: None, "job", id = run.job_id(), step = run.step(), run = %run.info().id);
        let entered = span.enter();
        let is_layered = !services.middleware.is_empty() || run.settings().needs_layers();
        let mut body = Contained::new(|| {
            // Owned here, so that a panic in the destructor of a removed job's handler is caught.
            let handler = handler;
            if is_layered {
                return Ok(layers(&run, handler, services));
            }
            run.announce_start();
            handler.start(&Invocation { run: &run, attempt: None, state: &services.state })
        });
        let polled = body.poll_unpin(cx);
        drop(entered);
        *now = run.engine()?.clock.read();
        let is_slow = now.steady - run.started.steady > worker::SLOW;

        if matches!(polled, Poll::Ready(Outcome::Succeeded)) && !is_layered {
            let pace = if is_slow { LastRun::Slow } else { LastRun::Quick };
            run.finish(Ending {
                outcome: Outcome::Succeeded,
                shutdown_effect: ShutdownEffect::Ended,
                pace,
                now: *now,
            });
            return None;
        }
        if run.record.is_none() {
            run.record = Some(run.record().into_owned());
        }
        _ = run.record().started.set(run.started.wall);
        let pace = if is_slow { LastRun::Slow } else { LastRun::Recorded };
        let mut run_future = Self { run, body, span, grace: None, is_fresh: true, pace };
        let Poll::Ready((outcome, shutdown_effect)) = run_future.review(polled, cx) else {
            return Some(run_future);
        };
        run_future.finish(outcome, shutdown_effect, *now);
        None
    }

    /// Decides, after a poll of the body, whether the run has ended.
    fn review(
        &mut self,
        polled: Poll<Outcome>,
        cx: &mut Context<'_>,
    ) -> Poll<(Outcome, ShutdownEffect)> {
        let _entered = self.span.enter();
        let (run, record) = (&self.run, self.run.record());
        // Layers judge the handler's outcome themselves.
        let is_layered = record.is(Flag::Layered);
        let polled = polled.map(|outcome| if is_layered { outcome } else { run.judge(outcome) });
        if polled.is_pending() || record.is(Flag::OnThread) {
            record.waker.register(cx.waker());
        }
        let (is_on_thread, is_overdue) = (record.is(Flag::OnThread), record.is(Flag::Overdue));
        if polled.is_pending() && !is_on_thread {
            run.mark_begun();
        }
        let (reason, shutdown_effect) = match polled {
            _ if is_on_thread && is_overdue => (CancelReason::Shutdown, ShutdownEffect::Abandoned),
            // A middleware has given up on a plain function. The run lasts as long as its thread.
            Poll::Ready(outcome) if is_on_thread => {
                self.body = Contained::ready(outcome);
                return Poll::Pending;
            }
            Poll::Ready(outcome) => return Poll::Ready((outcome, ShutdownEffect::Ended)),
            Poll::Pending if is_overdue => (CancelReason::Shutdown, ShutdownEffect::Dropped),
            Poll::Pending if record.is_asked_to_stop() && !is_on_thread && !run.is_workflow() => {
                let (reason, length) = match run.lease() {
                    Some(lease) if !record.is(Flag::CancelRequested) => {
                        (CancelReason::LeaseLost, lease.grace)
                    }
                    // Layers drop the handler after one grace, and get another to see its outcome.
                    _ => (CancelReason::Requested, if is_layered { GRACE * 2 } else { GRACE }),
                };
                let grace = self.grace.get_or_insert_with(|| Box::pin(sleep(length)));
                // A busy body leaves none of the task's budget for the timer.
                ready!(coop::unconstrained(grace).poll_unpin(cx));
                (reason, ShutdownEffect::Ended)
            }
            Poll::Pending => return Poll::Pending,
        };
        Poll::Ready((self.body.abort().unwrap_or(Outcome::Cancelled(reason)), shutdown_effect))
    }

    fn finish(&mut self, outcome: Outcome, shutdown_effect: ShutdownEffect, now: Now) {
        let (span, job, step) = (&self.span, self.run.job_id(), self.run.step());
        if outcome.error().is_some() {
            // Whether a stored run has another attempt is decided when this one's end is written.
            if !self.run.is_stored() {
                log_failure(span, job, step, &outcome);
            }
        } else if !outcome.is_success() {
            tracing::info!(parent: span, job, step, outcome = outcome.to_string(), "the run ended early");
        }
        self.run.finish(Ending { outcome, shutdown_effect, pace: self.pace, now });
    }
}

impl Future for RunFuture {
    type Output = Now;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Now> {
        if std::mem::take(&mut self.is_fresh) {
            return Poll::Pending;
        }
        let Self { span, body, .. } = &mut *self;
        let polled = span.in_scope(|| body.poll_unpin(cx));
        let (outcome, shutdown_effect) = ready!(self.review(polled, cx));
        let now = self.run.engine().map_or(self.run.started, |engine| engine.clock.read());
        self.finish(outcome, shutdown_effect, now);
        Poll::Ready(now)
    }
}

pub(crate) fn log_failure(span: &Span, job: &str, step: Option<&str>, outcome: &Outcome) {
    tracing::error!(parent: span, job, step, outcome = outcome.to_string(), "the run failed");
}

#[inline(never)]
fn layers(run: &ActiveRun, handler: Arc<dyn Callable>, services: &Arc<Services>) -> Body {
    let context = JobContext { run: run.recorded(), attempt: None };
    context.run.record().set(Flag::Layered, true);
    Box::pin(Next { context, handler, services: Arc::clone(services), depth: 0 }.run())
}

impl ActiveRun {
    #[inline]
    pub(crate) fn announce_start(&self) {
        if let Some(role) = self.role() {
            _ = role.started.set(self.started.wall);
        }
        if let Some(engine) = self.engine()
            && engine.events.is_heard()
            && self.first_attempt() == 1
        {
            engine.events.emit(|| match self.role() {
                Some(_) => Event::StepStarted { run: self.info() },
                None => Event::Started { run: self.info(), lateness: self.lateness() },
            });
        }
    }

    /// An error that follows a cancellation means that the run was cut off, not that it failed.
    pub(crate) fn judge(&self, outcome: Outcome) -> Outcome {
        let Outcome::Failed(failure) = &outcome else { return outcome };
        let Some(reason) = self.cancel_reason() else { return outcome };
        let (job, error) = (self.job_id(), failure.message());
        tracing::info!(job, error, "the handler returned an error after it was cancelled");
        Outcome::Cancelled(reason)
    }
}
