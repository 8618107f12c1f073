//! The tests of scheduler-core, in one binary so that they link once.

mod anchors;
mod config;
mod cron_cases;
mod cron_convert;
mod cron_errors;
mod cron_model;
mod cursor;
mod describe;
mod extremes;
mod limits;
mod policy;
mod stored_format;
mod support;
mod text;
mod trigger_model;
mod triggers;
mod workflow_graphs;
mod workflow_model;
mod zones;
