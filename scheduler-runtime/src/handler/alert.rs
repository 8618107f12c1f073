//! The job that an alert is enqueued as.

use scheduler_core::Scope;

use super::catalog::Catalog;
use super::job::Job;
use crate::model::alert::Alert;

impl Job {
    /// Should it fail, it raises no alert itself.
    pub(crate) fn of_alert(catalog: &Catalog, handler: &str, alert: &Alert, scope: Scope) -> Self {
        let job = Self::for_handler(catalog.make_up_id(handler), handler)
            .data(alert)
            .scope(scope)
            .on_failure("-");
        Self { is_anonymous: true, ..job }
    }
}
