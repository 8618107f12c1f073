use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Length, Text};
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
    misfire: Option<Text<Misfire>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    misfire_grace: Option<Length>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_catch_up: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout: Option<Length>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retries: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    backoff: Option<Length>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_backoff: Option<Length>,
    #[serde(skip_serializing_if = "Option::is_none")]
    recovery: Option<Text<Recovery>>,
}

impl Policies {
    /// What happens to a slot that comes during a run, unless that is left to its trigger.
    pub fn overlap(&self) -> Option<Overlap> {
        self.0.chosen_overlap()
    }

    /// How many runs may go at once.
    pub fn max_concurrent(&self) -> u32 {
        self.0.capacity().try_into().unwrap_or(u32::MAX)
    }

    /// What happens to slots that passed unseen.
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

    /// What becomes of a stored run that is cut off.
    pub fn recovery(&self) -> Recovery {
        self.0.recovery
    }
}

impl Default for Policies {
    fn default() -> Self {
        Self(Policy::DEFAULT)
    }
}

#[doc(hidden)]
impl Policy {
    pub fn shown(self) -> Policies {
        Policies(self)
    }

    pub fn of(policies: &Policies) -> Self {
        policies.0
    }
}

impl From<Policies> for PoliciesConfig {
    fn from(Policies(own): Policies) -> Self {
        fn unless<T: PartialEq>(own: T, usual: T) -> Option<T> {
            (own != usual).then_some(own)
        }
        let usual = Policy::DEFAULT;
        Self {
            overlap: own.overlap.map(Text),
            max_concurrent: own.max_concurrent,
            misfire: unless(own.misfire, usual.misfire).map(Text),
            misfire_grace: unless(own.misfire_grace, usual.misfire_grace).map(Length),
            max_catch_up: unless(own.max_catch_up, usual.max_catch_up),
            timeout: own.timeout.map(Length),
            retries: unless(own.retries, usual.retries),
            backoff: unless(own.backoff, usual.backoff).map(Length),
            max_backoff: unless(own.max_backoff, usual.max_backoff).map(Length),
            recovery: unless(own.recovery, usual.recovery).map(Text),
        }
    }
}

impl TryFrom<PoliciesConfig> for Policies {
    type Error = String;

    fn try_from(own: PoliciesConfig) -> Result<Self, String> {
        let usual = Policy::DEFAULT;
        let policy = Policy {
            overlap: own.overlap.map(|own| own.0),
            max_concurrent: own.max_concurrent,
            misfire: own.misfire.map_or(usual.misfire, |own| own.0),
            misfire_grace: own.misfire_grace.map_or(usual.misfire_grace, |own| own.0),
            max_catch_up: own.max_catch_up.unwrap_or(usual.max_catch_up),
            timeout: own.timeout.map(|own| own.0),
            retries: own.retries.unwrap_or(usual.retries),
            backoff: own.backoff.map_or(usual.backoff, |own| own.0),
            max_backoff: own.max_backoff.map_or(usual.max_backoff, |own| own.0),
            recovery: own.recovery.map_or(usual.recovery, |own| own.0),
        };
        policy.check().map(|()| Self(policy))
    }
}
