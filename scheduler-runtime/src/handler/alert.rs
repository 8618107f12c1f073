//! The job that an alert is enqueued as.

use scheduler_core::Scope;

use super::job::Job;
use crate::model::alert::Alert;

impl Job {
    /// Its id is its handler's name, and needn't be unique. Should it fail, it raises no alert itself.
    pub(crate) fn of_alert(handler: &str, alert: &Alert, scope: Scope) -> Self {
        let job = Self::for_handler(handler, handler).data(alert).scope(scope).on_failure("-");
        Self { is_anonymous: true, ..job }
    }
}
