//! Limits, with their runs.

use scheduler_runtime::{Error, Limit, LimitInfo, Scheduler};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct LimitView {
    #[serde(flatten)]
    pub limit: Limit,
    pub running: usize,
    pub waiting: usize,
}

#[derive(Debug, Serialize)]
pub struct LimitList {
    pub limits: Vec<LimitView>,
}

impl From<&LimitInfo> for LimitView {
    fn from(info: &LimitInfo) -> Self {
        Self { limit: info.limit().clone(), running: info.running(), waiting: info.waiting() }
    }
}

impl LimitList {
    pub async fn load(scheduler: &Scheduler) -> Result<Self, Error> {
        Ok(Self { limits: scheduler.limits().await?.iter().map(Into::into).collect() })
    }
}
