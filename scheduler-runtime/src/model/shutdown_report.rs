use super::error::{Error, ErrorKind};
use super::run::{FinishedRun, RunInfo};

/// What became of the runs that were going when shutdown began.
#[derive(Clone, Debug)]
pub struct ShutdownReport {
    pub(crate) finished: Vec<FinishedRun>,
    pub(crate) cut_off: Vec<FinishedRun>,
    pub(crate) abandoned: Vec<RunInfo>,
    pub(crate) dropped: Vec<RunInfo>,
}

impl ShutdownReport {
    pub(crate) const EMPTY: Self = Self {
        finished: Vec::new(),
        cut_off: Vec::new(),
        abandoned: Vec::new(),
        dropped: Vec::new(),
    };

    /// The runs that came to their own end.
    pub fn finished(&self) -> &[FinishedRun] {
        &self.finished
    }

    /// The runs that gave up with an error once asked to stop, timed out, or were dropped.
    pub fn cut_off(&self) -> &[FinishedRun] {
        &self.cut_off
    }

    /// The runs whose future, or work from [`JobContext::spawn`](crate::JobContext::spawn), was
    /// dropped at the deadline.
    pub fn dropped(&self) -> &[RunInfo] {
        &self.dropped
    }

    /// The runs that still held a thread at the deadline, and may be going yet.
    pub fn abandoned(&self) -> &[RunInfo] {
        &self.abandoned
    }

    /// Whether all work had ended by the deadline, so that shutdown dropped and abandoned none.
    pub fn is_clean(&self) -> bool {
        self.dropped.is_empty() && self.abandoned.is_empty()
    }

    /// What [`run`](crate::SchedulerBuilder::run) would return, for `main` to exit by.
    ///
    /// # Errors
    ///
    /// Unless it [is clean](Self::is_clean).
    pub fn into_result(self) -> Result<(), Error> {
        const NAMED: usize = 10;
        if self.is_clean() {
            return Ok(());
        }
        let groups = [("dropped", &self.dropped), ("abandoned", &self.abandoned)];
        let parts = groups.into_iter().filter(|(_, runs)| !runs.is_empty()).map(
            |(shutdown_effect, runs)| {
                let names: Vec<_> =
                    runs.iter().take(NAMED).map(|run| format!("{:?}", run.job_id())).collect();
                let more = if runs.len() > NAMED {
                    format!(" and {} more", runs.len() - NAMED)
                } else {
                    String::new()
                };
                format!("{shutdown_effect} the work of {}{more}", names.join(", "))
            },
        );
        let message = format!(
            "shutdown could not wait any longer, and {}",
            parts.collect::<Vec<_>>().join("; and ")
        );
        Err(Error::new(ErrorKind::UncleanShutdown, message))
    }
}
