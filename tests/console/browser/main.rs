//! The console's page, in headless Chromium. Every test also fails on a script error, a breach of
//! the content security policy or a missing file.

#![cfg(unix)]

mod access;
mod driver;
mod editing;
mod geometry;
mod jobs;
mod live;
mod page;
mod site;
mod timeline;
mod usability;
mod workflows;
