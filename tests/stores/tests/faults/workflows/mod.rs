//! Workflows whose steps are on several nodes.

mod changes;
#[cfg(feature = "servers")]
mod interruptions;
mod items;
mod spreading;

use scheduler_store_tests::protocol::{Fact, StepPlan, Verdict};

use crate::harness::{Attempt, Cluster, wait_for, wait_until};

/// `first`, then `left` and `right` as the caller changes them, then `join`.
fn diamond(branch: impl Fn(StepPlan) -> StepPlan) -> [StepPlan; 4] {
    [
        StepPlan::new("first", &[]),
        branch(StepPlan::new("left", &["first"])),
        branch(StepPlan::new("right", &["first"])),
        StepPlan::new("join", &["left", "right"]),
    ]
}

impl Cluster<'_> {
    fn step_attempts(&self, job: &str, step: &str) -> Vec<Attempt> {
        let all = self.attempts(job).into_iter();
        all.filter(|own| own.run.slot.step.as_deref() == Some(step)).collect()
    }

    /// Where each attempt at the step ran.
    fn nodes_of(&self, job: &str, step: &str) -> Vec<String> {
        self.step_attempts(job, step).into_iter().map(|attempt| attempt.node).collect()
    }

    #[track_caller]
    fn step_start(&self, job: &str, step: &str) -> Attempt {
        wait_for(&format!("{step} of {job} to start"), || self.step_attempts(job, step).pop())
    }

    /// Waits for the store to have taken the step's success.
    #[track_caller]
    fn step_success(&self, job: &str, step: &str) {
        let id = self.step_start(job, step).run.id;
        let tells = |fact: &Fact| matches!(fact, Fact::Finished(run, Verdict::Succeeded { .. }) if run.id == id);
        wait_until(&format!("{step} of {job} to succeed"), || {
            self.log.read(|log| log.iter().any(|entry| tells(&entry.fact)))
        });
    }
}
