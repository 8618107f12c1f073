use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::limit::LimitKeys;
use crate::policy::Policy;
use crate::time::{Micros, to_duration, to_micros};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[doc(hidden)]
pub struct StoredPolicy {
    #[serde(skip_serializing_if = "Option::is_none")]
    overlap: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_concurrent: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    misfire: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    misfire_grace: Option<Micros>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_catch_up: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout: Option<Micros>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retries: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    backoff: Option<Micros>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_backoff: Option<Micros>,
    #[serde(skip_serializing_if = "Option::is_none")]
    recovery: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    priority: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    limits: LimitKeys,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_queued: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    on_failure: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expect_success_within: Option<Micros>,
}

impl From<&Policy> for StoredPolicy {
    fn from(policy: &Policy) -> Self {
        let defaults = Policy::DEFAULT;
        let duration = |value: Duration, default| (value != default).then(|| to_micros(value));
        Self {
            overlap: policy.overlap.map(|overlap| overlap.to_string()),
            max_concurrent: policy.max_concurrent,
            misfire: (policy.misfire != defaults.misfire).then(|| policy.misfire.to_string()),
            misfire_grace: duration(policy.misfire_grace, defaults.misfire_grace),
            max_catch_up: Some(policy.max_catch_up).filter(|slots| *slots != defaults.max_catch_up),
            timeout: policy.timeout.map(to_micros),
            retries: Some(policy.retries).filter(|retries| *retries != defaults.retries),
            backoff: duration(policy.backoff, defaults.backoff),
            max_backoff: duration(policy.max_backoff, defaults.max_backoff),
            recovery: (policy.recovery != defaults.recovery).then(|| policy.recovery.to_string()),
            priority: policy.priority,
            limits: policy.limits.clone(),
            max_queued: Some(policy.max_queued).filter(|runs| *runs != defaults.max_queued),
            on_failure: policy.on_failure.as_deref().map(Into::into),
            expect_success_within: policy.expect_success_within.map(to_micros),
        }
    }
}

impl TryFrom<StoredPolicy> for Policy {
    type Error = Box<dyn std::error::Error>;

    fn try_from(stored: StoredPolicy) -> Result<Self, Self::Error> {
        let defaults = Self::DEFAULT;
        let policy = Self {
            overlap: stored.overlap.map(|keyword| keyword.parse()).transpose()?,
            max_concurrent: stored.max_concurrent,
            misfire: stored.misfire.map_or(Ok(defaults.misfire), |keyword| keyword.parse())?,
            misfire_grace: stored.misfire_grace.map_or(defaults.misfire_grace, to_duration),
            max_catch_up: stored.max_catch_up.unwrap_or(defaults.max_catch_up),
            timeout: stored.timeout.map(to_duration),
            retries: stored.retries.unwrap_or(defaults.retries),
            backoff: stored.backoff.map_or(defaults.backoff, to_duration),
            max_backoff: stored.max_backoff.map_or(defaults.max_backoff, to_duration),
            recovery: stored.recovery.map_or(Ok(defaults.recovery), |keyword| keyword.parse())?,
            priority: stored.priority,
            limits: stored.limits,
            max_queued: stored.max_queued.unwrap_or(defaults.max_queued),
            on_failure: stored.on_failure.map(Into::into),
            expect_success_within: stored.expect_success_within.map(to_duration),
        };
        policy.check()?;
        Ok(policy)
    }
}
