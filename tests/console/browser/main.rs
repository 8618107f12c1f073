//! The console's page, in headless Chromium. Every test also fails on a script error, a breach of
//! the content security policy or a missing file.

#![cfg(unix)]

mod access;
mod activity;
mod back;
mod backfill;
mod background;
mod bulk;
mod driver;
mod editing;
mod errors;
mod geometry;
mod health;
mod in_use;
mod jobs;
mod limits;
mod live;
mod page;
mod run_page;
mod signals;
mod site;
mod stalls;
mod steps;
mod timeline;
mod usability;
mod workflows;
