use std::time::Duration;

use serde::{Deserialize, Serialize};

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
}

impl From<&Policy> for StoredPolicy {
    fn from(policy: &Policy) -> Self {
        let usual = Policy::DEFAULT;
        let length = |own: Duration, usual| (own != usual).then(|| to_micros(own));
        Self {
            overlap: policy.overlap.map(|own| own.to_string()),
            max_concurrent: policy.max_concurrent,
            misfire: (policy.misfire != usual.misfire).then(|| policy.misfire.to_string()),
            misfire_grace: length(policy.misfire_grace, usual.misfire_grace),
            max_catch_up: Some(policy.max_catch_up).filter(|slots| *slots != usual.max_catch_up),
            timeout: policy.timeout.map(to_micros),
            retries: Some(policy.retries).filter(|retries| *retries != usual.retries),
            backoff: length(policy.backoff, usual.backoff),
            max_backoff: length(policy.max_backoff, usual.max_backoff),
            recovery: (policy.recovery != usual.recovery).then(|| policy.recovery.to_string()),
        }
    }
}

impl TryFrom<StoredPolicy> for Policy {
    type Error = Box<dyn std::error::Error>;

    fn try_from(form: StoredPolicy) -> Result<Self, Self::Error> {
        let usual = Self::DEFAULT;
        let policy = Self {
            overlap: form.overlap.map(|word| word.parse()).transpose()?,
            max_concurrent: form.max_concurrent,
            misfire: form.misfire.map_or(Ok(usual.misfire), |word| word.parse())?,
            misfire_grace: form.misfire_grace.map_or(usual.misfire_grace, to_duration),
            max_catch_up: form.max_catch_up.unwrap_or(usual.max_catch_up),
            timeout: form.timeout.map(to_duration),
            retries: form.retries.unwrap_or(usual.retries),
            backoff: form.backoff.map_or(usual.backoff, to_duration),
            max_backoff: form.max_backoff.map_or(usual.max_backoff, to_duration),
            recovery: form.recovery.map_or(Ok(usual.recovery), |word| word.parse())?,
        };
        policy.check()?;
        Ok(policy)
    }
}
