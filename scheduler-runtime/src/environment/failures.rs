//! The duties of this node that keep failing.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::time::Instant;

use crate::model::health::{HealthProblem, HealthProblemKind};

/// A duty keeps failing once it has failed this many times in a row, over at least this long.
const FAILURES: u32 = 3;
const SPAN: Duration = Duration::from_secs(1);

/// How much of an error is kept, as each heartbeat writes it to the store.
const MAX_ERROR_CHARS: usize = 500;

/// Background work that a node tries again until it succeeds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(not(feature = "_store"), expect(dead_code))]
pub(crate) enum Duty {
    /// Polling the source with this name.
    Poll(SmolStr),
    /// Marking the plans of the source with this name.
    Mark(SmolStr),
    Retention,
    Upkeep,
    Claims,
    Renewals,
    /// Recovering the runs whose leases have run out.
    Recovery,
    Outcomes,
    /// Writing the outcomes that are tried apart from the others.
    RefusedOutcomes,
    Workflows,
    /// Finding the jobs that have become overdue.
    Alerts,
}

#[derive(Default)]
pub(crate) struct Failures(Mutex<BTreeMap<Duty, Streak>>);

/// The failures of one duty since it last succeeded.
struct Streak {
    count: u32,
    first: Instant,
    last: Instant,
    error: String,
}

impl Failures {
    pub fn note_failure(&self, duty: Duty, error: impl ToString) {
        let (now, mut all) = (Instant::now(), self.0.lock());
        let (count, first) = all.get(&duty).map_or((0, now), |old| (old.count, old.first));
        let error = error.to_string().chars().take(MAX_ERROR_CHARS).collect();
        all.insert(duty, Streak { count: count.saturating_add(1), first, last: now, error });
    }

    pub fn note_success(&self, duty: &Duty) {
        self.0.lock().remove(duty);
    }

    pub fn problems(&self) -> Vec<HealthProblem> {
        let all = self.0.lock();
        let lasting =
            all.iter().filter(|(_, own)| own.count >= FAILURES && own.last - own.first >= SPAN);
        lasting.map(|(duty, streak)| duty.problem(&streak.error)).collect()
    }
}

impl Duty {
    fn problem(&self, error: &str) -> HealthProblem {
        use HealthProblemKind::{MaintenanceFailing, SourceFailing, WritesFailing};

        let (kind, what) = match self {
            Self::Poll(source) => (SourceFailing, format!("polling the source {source:?}")),
            Self::Mark(source) => {
                (SourceFailing, format!("marking plans of the source {source:?}"))
            }
            Self::Retention => (MaintenanceFailing, "deleting what is past its retention".into()),
            Self::Upkeep => (MaintenanceFailing, "finishing deploys and resumes".into()),
            Self::Claims => (WritesFailing, "claiming due runs".into()),
            Self::Renewals => (WritesFailing, "renewing leases".into()),
            Self::Recovery => (WritesFailing, "recovering the runs of lost nodes".into()),
            Self::Outcomes | Self::RefusedOutcomes => {
                (WritesFailing, "writing the outcomes of runs".into())
            }
            Self::Workflows => (WritesFailing, "ending the runs of workflows".into()),
            Self::Alerts => (WritesFailing, "alerting for overdue jobs".into()),
        };
        HealthProblem { kind, reason: format!("{what} keeps failing: {error}") }
    }
}
