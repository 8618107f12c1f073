//! Limits on how many runs go at once, and on how often they start.

mod keys;
mod usage;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

pub use self::keys::{LimitKey, LimitKeys};
pub use self::usage::{Room, Starts, Usage};
use crate::config::LimitConfig;
use crate::text::check_id;
use crate::trigger::check_period;

/// A bound that the runs of any number of jobs share. A job names it, with or without a key, and
/// each key is counted apart.
///
/// Setters never fail. A mistake is reported when the scheduler starts or the limit is set.
///
/// ```
/// # use scheduler_core::Limit;
/// use std::time::Duration;
///
/// let mail = Limit::new("mail-api").rate(10, Duration::from_secs(1));
/// let cpu = Limit::new("cpu").concurrency(4).per_node();
///
/// let read: Limit = serde_json::from_str(r#"{"name": "mail-api", "rate": 10, "period": "1s"}"#)?;
/// assert_eq!(read, mail);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "LimitConfig", try_from = "LimitConfig")]
#[must_use = "a limit does nothing until it is given to a scheduler"]
pub struct Limit {
    name: SmolStr,
    concurrency: Option<u32>,
    rate: Option<(u32, Duration)>,
    is_per_node: bool,
}

impl Limit {
    /// A limit that as yet holds nothing back. Its name is 255 bytes at most.
    pub fn new(name: impl AsRef<str>) -> Self {
        Self { name: SmolStr::new(name), concurrency: None, rate: None, is_per_node: false }
    }

    /// Lets this many runs go at once. A run that is between attempts doesn't count. Zero holds
    /// every run.
    pub fn concurrency(self, runs: u32) -> Self {
        Self { concurrency: Some(runs), ..self }
    }

    /// Lets this many attempts start in any stretch of time as long as `period`. Zero holds every run.
    pub fn rate(self, starts: u32, period: Duration) -> Self {
        Self { rate: Some((starts, period)), ..self }
    }

    /// Counts each node's runs apart. By default all the nodes that share a store count together.
    pub fn per_node(self) -> Self {
        Self { is_per_node: true, ..self }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What [`concurrency`](Self::concurrency) was given.
    pub fn max_concurrent(&self) -> Option<u32> {
        self.concurrency
    }

    /// What [`rate`](Self::rate) was given.
    pub fn max_rate(&self) -> Option<(u32, Duration)> {
        self.rate
    }

    /// Whether each node's runs are counted apart.
    pub fn is_per_node(&self) -> bool {
        self.is_per_node
    }

    #[doc(hidden)]
    pub fn check(&self) -> Result<(), String> {
        check_id("limit name", &self.name).map_err(|error| error.to_string())?;
        let period = self.rate.map_or(Ok(()), |(_, period)| check_period("period", period));
        period.map_err(|fault| format!("limit {:?}: {fault}", self.name))
    }

    /// Whether it holds back every run, whatever the run's key.
    #[doc(hidden)]
    pub fn is_closed(&self) -> bool {
        self.concurrency == Some(0) || matches!(self.rate, Some((0, _)))
    }
}
