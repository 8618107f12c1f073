use std::any::TypeId;
use std::fmt;
use std::sync::Arc;

use smol_str::SmolStr;

use super::contained::Contained;
use super::context::JobContext;
use super::extract::StateMap;
use super::function::{Body, Callable, Invocation};
use super::services::Services;
use crate::model::outcome::Outcome;

/// The rest of a run, as a middleware sees it: any inner middleware, then the handler with its
/// timeout and retries.
///
/// A middleware is an async function of a [`JobContext`] and a `Next`, and what it returns is the
/// run's outcome. The scheduler's middleware wraps the job's, which wraps that of the handler's
/// `#[job]`. Within each, the first added is outermost.
///
/// ```
/// use scheduler_runtime::{JobContext, Next, Outcome, Scheduler};
///
/// # fn is_maintenance() -> bool { false }
/// async fn guard(ctx: JobContext, next: Next) -> Outcome {
///     if is_maintenance() {
///         return Outcome::vetoed("down for maintenance");
///     }
///     let outcome = next.run().await;
///     println!("{} {outcome}", ctx.job_id());
///     outcome
/// }
///
/// let builder = Scheduler::builder().middleware(guard);
/// ```
pub struct Next {
    pub(crate) context: JobContext,
    pub(crate) handler: Arc<dyn Callable>,
    pub(crate) services: Arc<Services>,
    /// How many layers have been entered.
    pub(crate) depth: usize,
    /// Makes the run's attempts, once every layer has been entered.
    pub(crate) innermost: fn(Self) -> Body,
}

impl Next {
    /// Carries on with the run, and returns how it ended. A panic inside is an outcome too.
    pub async fn run(self) -> Outcome {
        let layer =
            self.services.middleware.iter().chain(self.handler.middleware()).nth(self.depth);
        // Middleware wraps a workflow's steps, and not its run.
        match layer.filter(|_| !self.context.run.is_workflow()).cloned() {
            Some(layer) => {
                let inner = Self { depth: self.depth + 1, ..self };
                Contained::new(|| Ok((layer.call)(inner.context.clone(), inner))).await
            }
            None => (self.innermost)(self).await,
        }
    }
}

impl fmt::Debug for Next {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next").finish_non_exhaustive()
    }
}

/// A middleware of any type. Two are equal if they are the same function.
#[derive(Clone)]
pub(crate) struct Layer {
    call: Arc<dyn Fn(JobContext, Next) -> Body + Send + Sync>,
    function: TypeId,
}

impl Layer {
    pub fn new<F, Fut>(middleware: F) -> Self
    where
        F: Fn(JobContext, Next) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Outcome> + Send + 'static,
    {
        Self {
            call: Arc::new(move |context, next| Box::pin(middleware(context, next))),
            function: TypeId::of::<F>(),
        }
    }
}

impl PartialEq for Layer {
    fn eq(&self, other: &Self) -> bool {
        self.function == other.function
    }
}

/// A handler with its job's middleware, followed by its own.
struct Wrapped(Arc<dyn Callable>, Vec<Layer>);

#[inline]
pub(crate) fn wrap_handler(handler: Arc<dyn Callable>, middleware: &[Layer]) -> Arc<dyn Callable> {
    if middleware.is_empty() {
        return handler;
    }
    let layers = [middleware, handler.middleware()].concat();
    Arc::new(Wrapped(handler, layers))
}

impl Callable for Wrapped {
    fn start(&self, call: &Invocation<'_>) -> Result<Body, Outcome> {
        self.0.start(call)
    }

    fn missing_state(&self, state: &StateMap) -> Vec<&'static str> {
        self.0.missing_state(state)
    }

    fn function(&self) -> TypeId {
        self.0.function()
    }

    fn name(&self) -> Option<&SmolStr> {
        self.0.name()
    }

    fn middleware(&self) -> &[Layer] {
        &self.1
    }

    fn has_job_middleware(&self) -> bool {
        true
    }
}
