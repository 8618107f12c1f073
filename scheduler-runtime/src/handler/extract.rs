//! The arguments that a handler can ask for.

use std::any::{Any, type_name};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::context::JobContext;
use super::function::Invocation;
use crate::model::outcome::Outcome;

/// A type that a handler can take as an argument: [`JobContext`], [`State`], [`Data`] or
/// [`Scheduler`](crate::Scheduler). It can't be implemented outside this crate.
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be an argument of a job",
    label = "not an extractor",
    note = "take `State<{Self}>` for a value given to the builder's `.state(…)`, or `Data<{Self}>` for the job's data",
    note = "the other extractors are `JobContext` and `Scheduler`"
)]
pub trait Extractor: Sized + Send + 'static {
    #[doc(hidden)]
    fn extract(call: &Invocation<'_>) -> Result<Self, Outcome>;

    /// The name of the type that this needs and `state` lacks.
    #[doc(hidden)]
    fn missing_from(_state: &StateMap) -> Option<&'static str> {
        None
    }
}

/// A clone of the value of type `T` that was given to
/// [`SchedulerBuilder::state`](crate::SchedulerBuilder::state).
///
/// A job that asks for state which wasn't given is refused when it is added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct State<T>(pub T);

/// The run's data, decoded from JSON: the job's, with the keys of the trigger's or the request's
/// laid over it.
///
/// If it can't be decoded the run fails, without retry. With no data at all, `T` is decoded from
/// `null` or else from `{}`, so an `Option` or a struct of defaults works.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Data<T>(pub T);

/// The `self` of a `#[jobs]` method: state given as a `T` or an `Arc<T>`.
#[doc(hidden)]
#[derive(Debug)]
pub struct This<T>(pub Arc<T>);

/// One value for each type. There are few, so a search beats hashing.
#[derive(Debug, Default)]
pub struct StateMap(Vec<Arc<dyn Any + Send + Sync>>);

impl StateMap {
    pub(crate) fn insert<T: Send + Sync + 'static>(&mut self, value: T) {
        self.0.retain(|old| !old.is::<T>());
        self.0.push(Arc::new(value));
    }

    pub(crate) fn get<T: 'static>(&self) -> Option<&T> {
        self.0.iter().find_map(|value| value.downcast_ref())
    }

    fn shared<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        match self.0.iter().find(|value| value.is::<T>()) {
            Some(value) => Arc::clone(value).downcast().ok(),
            None => self.get().cloned(),
        }
    }
}

pub(crate) fn no_state<T>() -> Outcome {
    Outcome::failed_for_good(format!("there is no state of type `{}`", type_name::<T>()))
}

impl<T: Clone + Send + Sync + 'static> Extractor for State<T> {
    fn extract(call: &Invocation<'_>) -> Result<Self, Outcome> {
        call.state.get().cloned().map(Self).ok_or_else(no_state::<T>)
    }

    fn missing_from(state: &StateMap) -> Option<&'static str> {
        state.get::<T>().is_none().then(type_name::<T>)
    }
}

impl<T: Send + Sync + 'static> Extractor for This<T> {
    fn extract(call: &Invocation<'_>) -> Result<Self, Outcome> {
        call.state.shared().map(Self).ok_or_else(no_state::<T>)
    }

    fn missing_from(state: &StateMap) -> Option<&'static str> {
        state.shared::<T>().is_none().then(type_name::<T>)
    }
}

impl<T: DeserializeOwned + Send + 'static> Extractor for Data<T> {
    fn extract(call: &Invocation<'_>) -> Result<Self, Outcome> {
        // Any other case takes the longer way, whose errors don't speak of lines and columns.
        if let Some(Ok(data)) = call.run.stored_data().map(serde_json::from_str) {
            return Ok(Self(data));
        }
        let decoded = match &*call.run.data() {
            Value::Null => T::deserialize(&Value::Null).or_else(|_| T::deserialize(Map::new())),
            data => T::deserialize(data),
        };
        decoded.map(Self).map_err(|error| {
            Outcome::failed_for_good(format!(
                "the job's data is not a `{}`: {error}",
                type_name::<T>()
            ))
        })
    }
}

impl Extractor for JobContext {
    #[inline]
    fn extract(call: &Invocation<'_>) -> Result<Self, Outcome> {
        Ok(Self { run: call.run.clone(), attempt: call.attempt.clone() })
    }
}

macro_rules! deref_to_value {
    ($($wrapper:ident),*) => {$(
        impl<T> Deref for $wrapper<T> {
            type Target = T;

            fn deref(&self) -> &T {
                &self.0
            }
        }

        impl<T> DerefMut for $wrapper<T> {
            fn deref_mut(&mut self) -> &mut T {
                &mut self.0
            }
        }
    )*};
}

deref_to_value!(State, Data);
