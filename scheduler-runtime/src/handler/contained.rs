use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll};

use super::function::Body;
use crate::model::outcome::Outcome;

/// A user's future, which can panic as it is built, polled or dropped without harming its task.
pub(crate) struct Contained(Option<Body>);

impl Contained {
    #[inline]
    pub fn new(build: impl FnOnce() -> Result<Body, Outcome>) -> Self {
        match catch_unwind(AssertUnwindSafe(build)) {
            Ok(Ok(body)) => Self(Some(body)),
            Ok(Err(outcome)) => Self::ready(outcome),
            Err(panic) => Self::ready(Outcome::panicked(panic)),
        }
    }

    pub fn ready(outcome: Outcome) -> Self {
        Self(Some(Box::pin(std::future::ready(outcome))))
    }

    /// Drops the future, and returns the outcome if that panicked.
    #[inline]
    pub fn abort(&mut self) -> Option<Outcome> {
        let body = self.0.take()?;
        catch_unwind(AssertUnwindSafe(|| drop(body))).err().map(Outcome::panicked)
    }
}

impl Future for Contained {
    type Output = Outcome;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Outcome> {
        let Some(body) = &mut self.0 else { return Poll::Pending };
        let mut polled = Poll::Pending;
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| polled = body.as_mut().poll(cx))) {
            polled = Poll::Ready(Outcome::panicked(panic));
        }
        if polled.is_ready()
            && let Some(panicked) = self.abort()
        {
            return Poll::Ready(panicked);
        }
        polled
    }
}
