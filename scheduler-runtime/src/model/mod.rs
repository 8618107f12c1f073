//! Plain values: what users give the scheduler, and what it shows them.

pub(crate) mod alert;
pub(crate) mod description;
pub(crate) mod error;
pub(crate) mod event;
pub(crate) mod filter;
pub(crate) mod health;
pub(crate) mod history;
pub(crate) mod info;
pub(crate) mod limit;
pub(crate) mod log;
pub(crate) mod metadata;
pub(crate) mod node;
pub(crate) mod notification;
pub(crate) mod outcome;
pub(crate) mod pending;
pub(crate) mod plan;
pub(crate) mod retry_report;
pub(crate) mod run;
pub(crate) mod run_filter;
pub(crate) mod settings;
pub(crate) mod shutdown_report;
pub(crate) mod source_object;
pub(crate) mod status;
pub(crate) mod step_info;
pub(crate) mod sync_stream;
