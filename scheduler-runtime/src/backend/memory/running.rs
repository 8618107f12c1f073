//! The active runs of a job in memory.

use std::collections::VecDeque;
use std::sync::Arc;

use scheduler_core::internal::{Micros, Now, to_instant};
use tokio_util::sync::CancellationToken;

use crate::environment::run_control::{Attempt, Flag, RunControl};
use crate::model::run::RunInfo;
use crate::model::status::RunStatus;
use crate::state::effects::{ActiveRuns, RunSignal};
use crate::state::few::Few;
use crate::state::run::JobRef;

#[derive(Default)]
pub(crate) enum Running {
    /// Unlike an empty list, it leaves nothing to drop when a run starts.
    #[default]
    Idle,
    /// One run, in its first poll. This is enough to make its control if someone needs that.
    Bare {
        number: u64,
        scheduled: Micros,
    },
    Controlled(Few<Arc<RunControl>>),
}

pub(crate) fn info_of_control(job: JobRef<'_>, control: &RunControl) -> RunInfo {
    job.run_info(control.number, control.scheduled, control.details.as_deref())
}

pub(crate) fn status_of_control(info: RunInfo, control: &RunControl) -> RunStatus {
    let progress = control.used_extras().map(|extras| extras.progress.clone()).unwrap_or_default();
    let started_at = control.started.get().copied().map(to_instant);
    RunStatus { started_at, ..progress.status(info, control.is(Flag::CANCEL_REQUESTED)) }
}

impl Running {
    /// Gives a control to the run that has none.
    pub fn controls(&mut self) -> &mut Few<Arc<RunControl>> {
        match *self {
            Self::Controlled(ref mut controls) => return controls,
            Self::Idle => *self = Self::Controlled(Few::None),
            Self::Bare { number, scheduled } => {
                let control = RunControl::new(number, scheduled, None);
                control.set(Flag::MADE_LATE, true);
                *self = Self::Controlled(Few::One(Arc::new(control)));
            }
        }
        self.controls()
    }

    pub fn find(&mut self, number: u64) -> Option<&Arc<RunControl>> {
        self.controls().iter().find(|control| control.number == number)
    }

    /// Takes a run out, and returns its control if it ever got one.
    #[inline]
    pub fn remove(&mut self, ended: u64) -> Option<Arc<RunControl>> {
        match self {
            Self::Controlled(controls) => {
                return controls.remove(|control| control.number == ended);
            }
            Self::Idle | Self::Bare { .. } => *self = Self::Idle,
        }
        None
    }
}

impl ActiveRuns for Running {
    #[inline]
    fn count(&self) -> usize {
        match self {
            Self::Idle => 0,
            Self::Bare { .. } => 1,
            Self::Controlled(controls) => controls.len(),
        }
    }

    fn count_backfill(&self) -> usize {
        let Self::Controlled(controls) = self else { return 0 };
        controls.iter().filter(|own| own.is(Flag::BACKFILL)).count()
    }

    fn request_cancel(&mut self, number: u64) -> bool {
        self.find(number).map(|control| control.stop(Flag::CANCEL_REQUESTED)).is_some()
    }

    fn signal(&mut self, signal: RunSignal) {
        for control in self.controls().iter() {
            match signal {
                RunSignal::JobRemoved => control.set(Flag::ORPHANED, true),
                RunSignal::DataReplaced => control.set(Flag::OUTDATED, true),
                RunSignal::Replaced if !control.is(Flag::BACKFILL) => {
                    control.stop(Flag::CANCEL_REQUESTED)
                }
                RunSignal::BackfillCancelled if control.is(Flag::BACKFILL) => {
                    control.stop(Flag::CANCEL_REQUESTED)
                }
                RunSignal::Replaced | RunSignal::BackfillCancelled | RunSignal::JobResumed => {}
            }
            control.note_job_change();
        }
    }

    fn defies_pause(&self, number: u64) -> bool {
        let Self::Controlled(controls) = self else { return false };
        controls.iter().any(|own| own.number == number && own.is(Flag::DEFIES_PAUSE))
    }

    fn statuses(&self, job: JobRef<'_>, _: Now) -> Vec<RunStatus> {
        let status =
            |control: &RunControl| status_of_control(info_of_control(job, control), control);
        match *self {
            Self::Idle => Vec::new(),
            Self::Bare { number, scheduled } => {
                vec![status(&RunControl::new(number, scheduled, None))]
            }
            Self::Controlled(ref controls) => controls.iter().map(|own| status(own)).collect(),
        }
    }
}

/// A run that started without a control, and was then cancelled or timed out. Work that it spawned
/// may have a context from before the control, and first look at that once the run has ended.
pub(crate) struct StoppedRun {
    number: u64,
    is_cancelled: bool,
    has_timed_out: bool,
}

/// The latest such runs of a job. They are rare, since a run that isn't over at its first poll makes
/// the next start with a control.
#[derive(Default)]
pub(crate) struct StoppedRuns(VecDeque<StoppedRun>);

impl StoppedRun {
    pub fn of(control: &RunControl) -> Option<Self> {
        let is_cancelled = control.is(Flag::CANCEL_REQUESTED);
        let has_timed_out = control.has_first_attempt_timed_out();
        (control.is(Flag::MADE_LATE) && (is_cancelled || has_timed_out)).then_some(Self {
            number: control.number,
            is_cancelled,
            has_timed_out,
        })
    }
}

impl StoppedRuns {
    const KEPT: usize = 256;

    pub fn push(&mut self, run: StoppedRun) {
        self.0.truncate(Self::KEPT - 1);
        self.0.push_front(run);
    }

    /// A control for a run that has ended, which says whether the run was stopped.
    pub fn control_of(&self, number: u64) -> RunControl {
        let control = RunControl::default();
        if let Some(run) = self.0.iter().find(|run| run.number == number) {
            control.set(Flag::CANCEL_REQUESTED, run.is_cancelled);
            if run.has_timed_out {
                let attempt = Attempt::new(1, &CancellationToken::new());
                attempt.time_out();
                control.extras().first_attempt = Some(attempt);
            }
        }
        control
    }
}
