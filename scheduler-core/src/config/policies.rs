use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::limit::{KeysByLimit, Names, read_keys, write_keys};
use super::{DurationConfig, Text};
use crate::policy::{Misfire, Overlap, Policy, Recovery};

/// All of a job's policies, to look at or to read from configuration.
///
/// It is serialized with the keys and values of `#[scheduled]`, and without what is at its default.
///
/// ```
/// # use scheduler_core::Policies;
/// let policies: Policies = serde_json::from_str(r#"{"retries": 3, "timeout": "1m 30s"}"#)?;
/// assert_eq!(policies.timeout(), Some(std::time::Duration::from_secs(90)));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "PoliciesConfig", try_from = "PoliciesConfig")]
pub struct Policies(pub(crate) Policy);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map of policies")]
struct PoliciesConfig {
    #[serde(skip_serializing_if = "Option::is_none")]
    overlap: Option<Text<Overlap>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_concurrent: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_queued: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    misfire: Option<Text<Misfire>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    misfire_grace: Option<DurationConfig>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_catch_up: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout: Option<DurationConfig>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retries: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    backoff: Option<DurationConfig>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_backoff: Option<DurationConfig>,
    #[serde(skip_serializing_if = "Option::is_none")]
    recovery: Option<Text<Recovery>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    priority: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    limit: Option<Names>,
    #[serde(skip_serializing_if = "Option::is_none")]
    limit_by: Option<KeysByLimit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    on_failure: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expect_success_within: Option<DurationConfig>,
}

impl Policies {
    /// What happens to a slot that comes due during a run. `None` means that each trigger uses its
    /// own default.
    pub fn overlap(&self) -> Option<Overlap> {
        self.0.chosen_overlap()
    }

    /// How many runs may be active at once.
    pub fn max_concurrent(&self) -> u32 {
        self.0.capacity().try_into().unwrap_or(u32::MAX)
    }

    /// How many runs may wait under [`Overlap::QueueAll`].
    pub fn max_queued(&self) -> u32 {
        self.0.max_queued
    }

    /// What happens to missed slots.
    pub fn misfire(&self) -> Misfire {
        self.0.misfire
    }

    /// How late a slot may be and still run under [`Misfire::Skip`].
    pub fn misfire_grace(&self) -> Duration {
        self.0.misfire_grace
    }

    /// How many missed slots [`Misfire::CatchUp`] runs.
    pub fn max_catch_up(&self) -> u32 {
        self.0.max_catch_up
    }

    /// How long an attempt may last.
    pub fn timeout(&self) -> Option<Duration> {
        self.0.timeout
    }

    /// How many more attempts follow one that fails.
    pub fn retries(&self) -> u32 {
        self.0.retries
    }

    /// The wait before the first retry.
    pub fn backoff(&self) -> Duration {
        self.0.backoff
    }

    /// The wait at which the doubling stops.
    pub fn max_backoff(&self) -> Duration {
        self.0.max_backoff
    }

    /// What happens to a stored run that is interrupted.
    pub fn recovery(&self) -> Recovery {
        self.0.recovery
    }

    /// Where its runs stand among those that wait. Higher goes first.
    pub fn priority(&self) -> i32 {
        self.0.priority
    }

    /// The name of each [`Limit`](crate::Limit) that its runs are under, with their key if they have one.
    pub fn limits(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.0.limits.iter().map(|own| (own.limit.as_str(), own.key.as_deref()))
    }

    /// The handler that is sent its alerts, or `"-"` if none is. `None` leaves that to the scheduler.
    pub fn on_failure(&self) -> Option<&str> {
        self.0.on_failure.as_deref()
    }

    /// For how long it may go without a success before it is overdue.
    pub fn expect_success_within(&self) -> Option<Duration> {
        self.0.expect_success_within
    }
}

impl Default for Policies {
    fn default() -> Self {
        Self(Policy::DEFAULT)
    }
}

#[doc(hidden)]
impl Policy {
    pub fn shown(&self) -> Policies {
        Policies(self.clone())
    }

    pub fn of(policies: &Policies) -> Self {
        policies.0.clone()
    }
}

impl From<Policies> for PoliciesConfig {
    fn from(Policies(policy): Policies) -> Self {
        fn unless<T: PartialEq>(value: T, default: T) -> Option<T> {
            (value != default).then_some(value)
        }
        let (defaults, (limit, limit_by)) = (Policy::DEFAULT, write_keys(&policy.limits));
        Self {
            overlap: policy.overlap.map(Text),
            max_concurrent: policy.max_concurrent,
            misfire: unless(policy.misfire, defaults.misfire).map(Text),
            misfire_grace: unless(policy.misfire_grace, defaults.misfire_grace).map(DurationConfig),
            max_catch_up: unless(policy.max_catch_up, defaults.max_catch_up),
            timeout: policy.timeout.map(DurationConfig),
            retries: unless(policy.retries, defaults.retries),
            backoff: unless(policy.backoff, defaults.backoff).map(DurationConfig),
            max_backoff: unless(policy.max_backoff, defaults.max_backoff).map(DurationConfig),
            recovery: unless(policy.recovery, defaults.recovery).map(Text),
            priority: unless(policy.priority, defaults.priority),
            max_queued: unless(policy.max_queued, defaults.max_queued),
            on_failure: policy.on_failure.map(Into::into),
            expect_success_within: policy.expect_success_within.map(DurationConfig),
            limit,
            limit_by: (!limit_by.is_empty()).then_some(limit_by),
        }
    }
}

impl TryFrom<PoliciesConfig> for Policies {
    type Error = String;

    fn try_from(config: PoliciesConfig) -> Result<Self, String> {
        let defaults = Policy::DEFAULT;
        let policy = Policy {
            overlap: config.overlap.map(|value| value.0),
            max_concurrent: config.max_concurrent,
            misfire: config.misfire.map_or(defaults.misfire, |value| value.0),
            misfire_grace: config.misfire_grace.map_or(defaults.misfire_grace, |value| value.0),
            max_catch_up: config.max_catch_up.unwrap_or(defaults.max_catch_up),
            timeout: config.timeout.map(|value| value.0),
            retries: config.retries.unwrap_or(defaults.retries),
            backoff: config.backoff.map_or(defaults.backoff, |value| value.0),
            max_backoff: config.max_backoff.map_or(defaults.max_backoff, |value| value.0),
            recovery: config.recovery.map_or(defaults.recovery, |value| value.0),
            priority: config.priority.unwrap_or(defaults.priority),
            max_queued: config.max_queued.unwrap_or(defaults.max_queued),
            on_failure: config.on_failure.map(|name| name.trim().into()),
            expect_success_within: config.expect_success_within.map(|value| value.0),
            limits: read_keys(config.limit, config.limit_by.unwrap_or_default()),
        };
        policy.check().map(|()| Self(policy))
    }
}
