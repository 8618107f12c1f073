//! The calls on one trigger.

use scheduler_core::Trigger;

use super::scheduler::Scheduler;
use crate::model::error::Error;
use crate::model::info::TriggerInfo;
use crate::state::prepared::PreparedTrigger;

impl Scheduler {
    /// Gives a job another trigger, and returns the trigger's id. If it has none, it gets its
    /// position, or the next number that is free. A trigger that has ended gives way to one that
    /// wants its id, or its place among the 1,024 that a job can have.
    ///
    /// # Errors
    ///
    /// If there is no such job, the trigger's id is taken, or the trigger is invalid or has no
    /// firing left.
    pub async fn add_trigger(
        &self,
        job_id: impl AsRef<str>,
        trigger: Trigger,
    ) -> Result<String, Error> {
        let id = job_id.as_ref();
        self.backend_of(id).add_trigger(id, trigger).await
    }

    /// Takes one trigger from a job. The others keep their ids and times.
    ///
    /// # Errors
    ///
    /// If there is no such job or trigger.
    pub async fn remove_trigger(
        &self,
        job_id: impl AsRef<str>,
        trigger_id: impl AsRef<str>,
    ) -> Result<(), Error> {
        let id = job_id.as_ref();
        self.backend_of(id).remove_trigger(id, trigger_id.as_ref()).await
    }

    /// Pauses one of a job's triggers, as [`pause`](Self::pause) does them all. The job's other triggers, its manual
    /// runs and its retries go on. The trigger stays paused if it is replaced by one with its id.
    ///
    /// # Errors
    ///
    /// If there is no such job or trigger.
    pub async fn pause_trigger(
        &self,
        job_id: impl AsRef<str>,
        trigger_id: impl AsRef<str>,
    ) -> Result<(), Error> {
        let id = job_id.as_ref();
        self.backend_of(id).set_trigger_paused(id, trigger_id.as_ref(), true).await
    }

    /// Undoes [`pause_trigger`](Self::pause_trigger). The slots that passed meanwhile are treated as
    /// [`resume`](Self::resume) treats them.
    ///
    /// # Errors
    ///
    /// If there is no such job or trigger.
    pub async fn resume_trigger(
        &self,
        job_id: impl AsRef<str>,
        trigger_id: impl AsRef<str>,
    ) -> Result<(), Error> {
        let id = job_id.as_ref();
        self.backend_of(id).set_trigger_paused(id, trigger_id.as_ref(), false).await
    }

    /// Shows a trigger as it would be if a job with it were added now, in the scheduler's zone.
    ///
    /// # Errors
    ///
    /// If the trigger is invalid, or has no firing left.
    pub fn preview(&self, trigger: Trigger) -> Result<TriggerInfo, Error> {
        PreparedTrigger::preview(trigger, self.zone(), self.engine.clock.sync())
    }
}
