//! The subscribers against real servers, in one binary so that they link once.

mod following;
mod outages;
mod postgres;
mod redis;
mod secrets;
mod support;
