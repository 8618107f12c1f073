//! The zone of a trigger that names none. An attached scheduler's own is always UTC, so the
//! console asks for that of the nodes.

use std::time::Duration;

use scheduler_runtime::{Error, Zone};
use tokio::time::timeout;

use crate::Console;

/// How long an answer waits for the store, if it can do without.
pub(crate) const STORE_PATIENCE: Duration = Duration::from_secs(3);

impl Console {
    /// A node that shuts down leaves no record, so the zone that was last seen stands in for it.
    pub(crate) async fn default_zone(&self) -> Result<Zone, Error> {
        let seen = self.scheduler.node_zone().await?;
        let mut last = self.last_zone.lock();
        *last = seen.unwrap_or(*last);
        Ok(*last)
    }

    /// For showing times, which must work while the store is down.
    pub(crate) async fn default_zone_or_last(&self) -> Zone {
        match timeout(STORE_PATIENCE, self.default_zone()).await {
            Ok(Ok(zone)) => zone,
            _ => *self.last_zone.lock(),
        }
    }
}
