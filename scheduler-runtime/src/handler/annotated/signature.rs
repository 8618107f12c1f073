//! The checks on an annotated function's types, arranged so that an unfit type causes one error,
//! where it is written.
//!
//! That error comes from `<T as JobArgument>::probe()`, or its twin for `self` or the return type.
//! The value then goes through a method of the [`Probe`], which exists only for a fit `T`. For any
//! other, lookup falls through to [`Unfit`], whose stand-ins spare the user a second error about
//! the handler as a whole. They never run, since the program doesn't compile.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use crate::handler::extract::{Extractor, This};
use crate::handler::function::HandlerOutput;

/// The type of an argument.
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be a job's argument",
    label = "not an extractor",
    note = "a job takes `JobContext`, `Scheduler`, `State<T>` for a `Clone` value given to the \
            builder's `state`, or `Data<T>` for job data that implements `Deserialize`"
)]
pub trait JobArgument: Sized {
    /// Compiles only if the type is fit.
    fn probe() -> Probe<Self> {
        Probe(Unfit(PhantomData))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Extractor> JobArgument for T {}

/// The type of `self`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be shared between a job's runs",
    label = "needs to be `Send + Sync + 'static`",
    note = "use `Arc` for `Rc`, and a `Mutex` or an atomic for a `Cell` or `RefCell`"
)]
pub trait JobOwner: Sized {
    /// Compiles only if the type is fit.
    fn probe() -> Probe<Self> {
        Probe(Unfit(PhantomData))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Send + Sync + 'static> JobOwner for T {}

/// The return type.
#[diagnostic::on_unimplemented(
    message = "a job can't return `{Self}`",
    label = "expected `()` or `Result<(), E>`, with `E: Display + Debug`",
    note = "to hand a result to listeners, call `set_output` on the `JobContext`"
)]
pub trait JobOutput: Sized {
    /// Compiles only if the type is fit.
    fn probe() -> Probe<Self> {
        Probe(Unfit(PhantomData))
    }
}

#[diagnostic::do_not_recommend]
impl<T: HandlerOutput> JobOutput for T {}

/// Hands values on as they are.
#[derive(Debug)]
pub struct Probe<T>(Unfit<T>);

impl<T: Extractor> Probe<T> {
    pub fn argument(self, extracted: T) -> T {
        extracted
    }
}

impl<T: Send + Sync + 'static> Probe<T> {
    pub fn this(self, extracted: This<T>) -> Arc<T> {
        extracted.0
    }
}

impl<T: HandlerOutput> Probe<T> {
    pub fn call(self, job: impl FnOnce() -> T) -> T {
        job()
    }

    /// The opaque result is `Send` by declaration, so a future that isn't is reported here alone.
    pub fn future(self, job: impl Future<Output = T> + Send) -> impl Future<Output = T> + Send {
        job
    }
}

impl<T> Deref for Probe<T> {
    type Target = Unfit<T>;

    fn deref(&self) -> &Unfit<T> {
        &self.0
    }
}

#[derive(Debug)]
pub struct Unfit<T>(PhantomData<T>);

impl<T> Unfit<T> {
    pub fn argument(&self, never: This<Infallible>) -> T {
        match *never.0 {}
    }

    pub fn this(&self, never: This<Infallible>) -> Arc<T> {
        match *never.0 {}
    }

    pub fn call(&self, _: impl FnOnce() -> T) {}

    pub fn future(&self, _: impl Future<Output = T>) -> Ready<()> {
        ready(())
    }
}
