//! The tasks that `#[async_task]` spawns for a function with no schedule.
//!
//! A task's result travels in a [`Parcel`], which logs a failure if it is dropped unopened. Tokio
//! drops a task's output exactly once, when both the task and its handle are done with it, so the
//! order in which those two end doesn't matter.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::thread;

use futures::FutureExt;
use scheduler_core::internal::panic_message;
use tokio::task::JoinHandle;
use tracing::{Instrument, Span};

/// The result, still to come, of calling an [`#[async_task]`](crate::async_task) function.
///
/// The task runs whether or not its handle is awaited. Awaiting gives what the function returned,
/// and is cancel safe through `&mut`. Dropping the handle lets the task go on alone; if it then
/// panics or returns an `Err`, or already has, that is logged as an error through `tracing`.
///
/// A scheduler's shutdown doesn't wait for the task. For work that it must wait for, use
/// [`JobContext::spawn`](crate::JobContext::spawn).
///
/// # Panics
///
/// Awaiting resumes the task's panic, if it had one. It also panics if the task's Tokio runtime
/// shut down before the task ended.
pub struct TaskHandle<T> {
    task: JoinHandle<Parcel<T>>,
}

impl<T> TaskHandle<T> {
    /// Whether the task has ended, so that awaiting it won't wait.
    #[must_use]
    pub fn is_finished(&self) -> bool {
        self.task.is_finished()
    }
}

impl<T> Future for TaskHandle<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let parcel = ready!(self.task.poll_unpin(context));
        match parcel.ok().and_then(|mut parcel| parcel.result.take()) {
            Some(Ok(value)) => Poll::Ready(value),
            Some(Err(panic)) => resume_unwind(panic),
            // Not `panic!`, which would print: the awaiter is most likely being shut down too.
            None => resume_unwind(Box::new("the task's runtime shut down before it ended")),
        }
    }
}

impl<T> fmt::Debug for TaskHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskHandle").field("is_finished", &self.is_finished()).finish()
    }
}

/// Describes a returned value if it is an error.
type Inspect<T> = fn(&T) -> Option<String>;

struct Parcel<T> {
    /// Taken by the awaiter.
    result: Option<thread::Result<T>>,
    inspect: Inspect<T>,
    function: &'static str,
    span: Span,
}

impl<T> Drop for Parcel<T> {
    fn drop(&mut self) {
        let (task, span) = (self.function, &self.span);
        match self.result.take() {
            Some(Ok(value)) => {
                if let Some(error) = (self.inspect)(&value) {
                    span.in_scope(
                        || tracing::error!(task, %error, "a task failed, and nothing awaited it"),
                    );
                }
            }
            Some(Err(panic)) => {
                let error = panic_message(panic);
                span.in_scope(
                    || tracing::error!(task, %error, "a task panicked, and nothing awaited it"),
                );
            }
            None => {}
        }
    }
}

/// What `#[async_task]` expands to.
pub mod private {
    use std::fmt::{Debug, Display};

    use tokio::sync::Semaphore;

    use super::*;

    /// Bounds how many calls of one function go at once. The others wait, in the order in which their
    /// tasks were first polled.
    #[derive(Debug)]
    pub struct TaskPermits(Semaphore);

    impl TaskPermits {
        /// It is called in a `static`, so a bad number is an error at compile time.
        #[must_use]
        pub const fn new(most: usize) -> Self {
            assert!(most > 0, "`max_concurrent` must be at least 1");
            Self(Semaphore::const_new(most))
        }
    }

    /// Spawns the body of an async function.
    #[track_caller]
    pub fn spawn<T: Send + 'static>(
        function: &'static str,
        permits: Option<&'static TaskPermits>,
        body: impl Future<Output = T> + Send + 'static,
        inspect: Inspect<T>,
    ) -> TaskHandle<T> {
        let span = Span::current();
        let task = AssertUnwindSafe(body.instrument(span.clone()))
            .catch_unwind()
            .map(move |result| Parcel { result: Some(result), inspect, function, span });
        let task = match permits {
            None => tokio::spawn(task),
            Some(TaskPermits(permits)) => tokio::spawn(async move {
                let _permit = permits.acquire().await;
                task.await
            }),
        };
        TaskHandle { task }
    }

    /// Spawns the body of a plain function. It takes no thread while it waits for a permit.
    #[track_caller]
    pub fn spawn_blocking<T: Send + 'static>(
        function: &'static str,
        permits: Option<&'static TaskPermits>,
        body: impl FnOnce() -> T + Send + 'static,
        inspect: Inspect<T>,
    ) -> TaskHandle<T> {
        let span = Span::current();
        let task = move || {
            let result = span.in_scope(|| catch_unwind(AssertUnwindSafe(body)));
            Parcel { result: Some(result), inspect, function, span }
        };
        let task = match permits {
            None => tokio::task::spawn_blocking(task),
            Some(TaskPermits(permits)) => tokio::spawn(async move {
                let permit = permits.acquire().await;
                let ended = tokio::task::spawn_blocking(move || (task(), drop(permit)).0).await;
                ended.unwrap_or(Parcel { result: None, inspect, function, span: Span::none() })
            }),
        };
        TaskHandle { task }
    }

    /// A function's return value, for [`Failure`] to inspect.
    #[derive(Debug)]
    pub struct Returned<'a, T>(pub &'a T);

    /// Called as `(&&&&Returned(value)).failure()` where the value's type is known. Method lookup
    /// takes off one `&` at a time, and so picks the first of the impls below that applies.
    pub trait Failure {
        /// The error as text, if the value is an `Err`.
        fn failure(&self) -> Option<String>;
    }

    impl<T, E: Display> Failure for &&&Returned<'_, Result<T, E>> {
        fn failure(&self) -> Option<String> {
            self.0.as_ref().err().map(|error| format!("{error:#}"))
        }
    }

    impl<T, E: Debug> Failure for &&Returned<'_, Result<T, E>> {
        fn failure(&self) -> Option<String> {
            self.0.as_ref().err().map(|error| format!("{error:?}"))
        }
    }

    impl<T, E> Failure for &Returned<'_, Result<T, E>> {
        fn failure(&self) -> Option<String> {
            self.0.is_err().then(|| format!("an error of type `{}`", std::any::type_name::<E>()))
        }
    }

    impl<T> Failure for Returned<'_, T> {
        fn failure(&self) -> Option<String> {
            None
        }
    }
}
