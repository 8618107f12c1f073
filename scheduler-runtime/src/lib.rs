//! A job scheduler for Tokio.
//!
//! ```no_run
//! use scheduler_runtime::{Scheduler, scheduled};
//!
//! #[scheduled(cron = "0 30 2 * * *", zone = "Europe/Berlin")]
//! async fn report() {
//!     println!("good morning");
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), scheduler_runtime::Error> {
//!     Scheduler::run().await
//! }
//! ```
//!
//! | To | See |
//! |---|---|
//! | declare a job | [`scheduled`], [`jobs`], or [`Job`] and [`Trigger`] |
//! | start and stop | [`SchedulerBuilder`], [`Scheduler::shutdown`] |
//! | change jobs while they run | [`Scheduler`], [`job`](macro@job) |
//! | follow schedules in your own data | [`JobSource`], [`Source`] |
//! | run a graph of steps | [`Job::workflow`], [`Step`] |
//! | pass things to a handler | [`JobContext`], [`State`], [`Data`] |
//! | watch and wrap runs | [`Events`], [`JobInfo`], [`Next`] |
//! | test in virtual time | [`Clock`], [`Scheduler::fast_forward`] |
//!
//! | Feature | Adds |
//! |---|---|
//! | `sqlite`, `postgres` | `Store`, which makes jobs durable and shares them among nodes |
//! | `postgres`, `redis` | `PostgresSubscriber` and `RedisSubscriber`, which tell a source of changes |
//! | `metrics` | Reports of runs through the `metrics` crate |

#![cfg_attr(docsrs, feature(doc_cfg))]

mod annotated;
mod backoff;
mod builder;
mod clock;
#[cfg(any(feature = "_store", feature = "redis"))]
mod connecting;
mod context;
mod engine;
mod error;
mod event;
mod extract;
mod handler;
mod health;
mod history;
mod info;
mod job;
mod listing;
#[cfg(feature = "metrics")]
mod metrics;
mod middleware;
mod node;
mod outcome;
#[cfg(feature = "postgres")]
mod postgres_url;
mod report;
mod routing;
mod run;
mod scheduler;
mod signal;
mod source;
mod startup;
mod status;
#[cfg(feature = "_store")]
mod store;
#[cfg(any(feature = "postgres", feature = "redis"))]
mod subscribers;
mod sync_stream;
mod task;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod with_store;
mod workflow;

pub use scheduler_core::{
    Advance, Calendar, Cron, Days, Dialect, Misfire, Overlap, ParseError, Policies, Recovery,
    Schedule, Scope, Trigger, TriggerContext, TriggerError, Window, Zone,
};
pub use scheduler_macros::{async_task, job, jobs, scheduled};
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use sqlx;
#[doc(no_inline)]
pub use tokio_util::sync::CancellationToken;
pub use {chrono, serde_json};

pub use crate::builder::SchedulerBuilder;
pub use crate::clock::Clock;
pub use crate::context::{Cancelled, JobContext};
pub use crate::error::{Error, ErrorKind};
pub use crate::event::{Event, Events, JobChange};
pub use crate::extract::{Data, Extractor, State};
pub use crate::handler::{Blocking, Handler, HandlerOutput, blocking};
pub use crate::health::{Health, HealthProblem, HealthProblemKind};
pub use crate::history::{RunFilter, RunPage, RunRecord};
pub use crate::info::{JobInfo, JobState, JobStats, TriggerInfo};
pub use crate::job::Job;
pub use crate::listing::{JobFilter, JobPage};
pub use crate::middleware::Next;
pub use crate::node::NodeInfo;
pub use crate::outcome::{CancelReason, Failure, Outcome, SkipReason};
pub use crate::report::ShutdownReport;
pub use crate::run::{FinishedRun, RunHandle, RunId, RunInfo};
pub use crate::scheduler::Scheduler;
pub use crate::source::{HandledPlan, JobSource, Mode, Notification, Origin, Source, SourceObject};
pub use crate::status::{RunState, RunStatus};
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub use crate::store::{Store, StorePool, StoreTransaction};
#[cfg(feature = "postgres")]
pub use crate::subscribers::PostgresSubscriber;
#[cfg(feature = "redis")]
pub use crate::subscribers::RedisSubscriber;
pub use crate::task::TaskHandle;
pub use crate::workflow::{Step, StepInfo, StepRun, StepState, WorkflowRun};

/// What the attributes expand to. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use linkme;

    pub use crate::annotated::private::*;
    pub use crate::extract::This;
    pub use crate::task::private::*;
}
