//! Tells a source which of its plans have run, through `JobSource::mark_handled`.

use smol_str::SmolStr;
use tokio::task::yield_now;

use super::follower::Follower;
use crate::environment::failures::Duty;
use crate::model::error::Error;
use crate::model::source_object::split;

impl Follower {
    pub(super) async fn keep_marking(&self) {
        let inbox = &self.inbox;
        loop {
            let taken = inbox.marks.take().await;
            if let Err(error) = self.mark(&taken.id).await {
                self.report(Some(split(&taken.id).1), error.to_string());
                self.engine.failures.note_failure(Duty::Mark(inbox.name.clone()), error);
                inbox.failed_marks.lock().insert(taken.id.clone());
                inbox.mark_failed.notify_one();
            } else if inbox.failed_marks.lock().is_empty() {
                self.mark_backoff.lock().reset();
                self.engine.failures.note_success(&Duty::Mark(inbox.name.clone()));
            }
            drop(taken);
            yield_now().await;
        }
    }

    /// Looks up the job's plan again on each try. The object may have been rescheduled since the
    /// last one, and marking it as handled then would lose the new run.
    async fn mark(&self, job_id: &SmolStr) -> Result<(), Error> {
        let Some(plan) = self.jobs.unmarked_plan(job_id).await? else { return Ok(()) };
        self.objects.mark_handled(&plan, self.timeout).await.map_err(Error::source)?;
        self.jobs.note_marked(&plan).await
    }

    pub(super) async fn keep_retrying_marks(&self) {
        loop {
            while self.inbox.failed_marks.lock().is_empty() {
                self.inbox.mark_failed.notified().await;
            }
            let wait = self.mark_backoff.lock().next();
            tokio::time::sleep(wait).await;
            self.inbox.retry_marks();
        }
    }
}
