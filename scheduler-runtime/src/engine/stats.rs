//! A job's statistics, kept in a few words unless something has gone wrong.

use scheduler_core::internal::{History, Micros, to_duration, to_instant};

use crate::info::{JobStats, Troubles};
use crate::outcome::Outcome;

#[derive(Default)]
pub(super) struct Stats {
    succeeded: u64,
    last_started: Micros,
    last_duration: Micros,
    total_duration: Micros,
    max_duration: Micros,
    setbacks: Option<Box<Setbacks>>,
}

#[derive(Default)]
struct Setbacks {
    troubles: Troubles,
    /// The outcome of the last run, unless it succeeded.
    last_outcome: Option<Outcome>,
}

impl Stats {
    pub fn troubles(&mut self) -> &mut Troubles {
        &mut self.setbacks.get_or_insert_default().troubles
    }

    #[inline]
    pub fn record(&mut self, outcome: &Outcome, started: Micros, duration: Micros) {
        *match outcome {
            Outcome::Succeeded => &mut self.succeeded,
            Outcome::Failed(_) => &mut self.troubles().failed,
            Outcome::Panicked(_) => &mut self.troubles().panicked,
            Outcome::TimedOut => &mut self.troubles().timed_out,
            Outcome::Cancelled(_) => &mut self.troubles().cancelled,
            Outcome::Skipped(_) => return self.troubles().skipped += 1,
        } += 1;
        (self.last_started, self.last_duration) = (started, duration);
        self.total_duration = self.total_duration.saturating_add(duration);
        self.max_duration = self.max_duration.max(duration);
        if let Some(setbacks) = &mut self.setbacks {
            setbacks.last_outcome = (!outcome.is_success()).then(|| outcome.clone());
            if outcome.error().is_some() {
                setbacks.troubles.last_error = Some(outcome.clone());
            }
        }
    }

    #[inline]
    pub fn history(&self) -> Option<History> {
        let has_run = self.succeeded > 0 || self.last_setback().is_some();
        has_run.then(|| History {
            started: self.last_started,
            completed: self.last_started + self.last_duration,
        })
    }

    fn last_setback(&self) -> Option<&Outcome> {
        self.setbacks.as_ref()?.last_outcome.as_ref()
    }

    pub fn snapshot(&self) -> JobStats {
        JobStats {
            succeeded: self.succeeded,
            troubles: self
                .setbacks
                .as_ref()
                .map(|setbacks| setbacks.troubles.clone())
                .unwrap_or_default(),
            last_outcome: self
                .history()
                .map(|_| self.last_setback().cloned().unwrap_or(Outcome::Succeeded)),
            last_run: self
                .history()
                .map(|last| (to_instant(last.started), to_duration(self.last_duration))),
            total_duration: to_duration(self.total_duration),
            max_duration: to_duration(self.max_duration),
        }
    }
}
