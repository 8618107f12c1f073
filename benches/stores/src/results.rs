//! What was measured, over all repeats.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::case::{Case, Workload};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Measure {
    AddedPerSecond,
    DrainedPerSecond,
    DrainSeconds,
    ResidentMb,
    PeakResidentMb,
    DeliveredPercent,
    RepeatedSlots,
    P50Ms,
    P99Ms,
    MaxMs,
    /// Of the node with this rank, the busiest first.
    SharePercent(usize),
    QueriesPerSecond,
    PageMs,
    SearchMs,
    FilterMs,
    SlowestPageMs,
    OverviewMs,
    FirstPollMs,
    PollMs,
    /// The source's own part of a poll.
    ListMs,
    MicrosPerObject,
    /// Lateness while the process has nothing else to do.
    QuietP99Ms,
    QuietMaxMs,
    ChainStepMicros,
    FanOutStepMicros,
    /// One call that adds or enqueues a job.
    CallMs,
    CallRoundTrips,
    PhaseP99Ms(Phase),
    /// With their indexes, and without the scheduler's history.
    TablesMb(Phase),
    HistoryMb(Phase),
    UpgradeSeconds,
    /// The same drain with no limit.
    UnlimitedPerSecond,
    /// The starts, as a share of those that a rate allows.
    RatePercent,
    MostInAPeriod,
    /// The most runs that started while one of a higher priority waited.
    MostOvertaking,
    /// Of the node with this rank, the busiest first.
    NodeRuns(usize),
    /// The time from a fan-out's enqueue to its end, for each item.
    ItemMicros,
    /// The same for as many plain enqueued runs.
    RunMicros,
    /// Before the store has any run.
    IdleResidentMb,
    /// Of a node that starts once the runs are asleep.
    RestartedResidentMb,
    Leases,
    HistoryPageMs(Page),
    /// One call that retries or cancels every run.
    CallSeconds,
    /// The lateness of a stored job.
    StoredMaxMs,
    StoredQuietMaxMs,
    HandlerMs,
    /// From the enqueue to the end.
    RunMs,
    /// With no subscriber.
    UnloggedHandlerMs,
    UnloggedRunMs,
    LinesKept,
}

/// A request of the `history` workload.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Page {
    Overview,
    Timeline,
    Chart,
    History,
    Errors,
    AbsentHandler,
    AbsentGroup,
    OneJob,
    RetryCount,
    Run,
    Log,
}

impl Page {
    pub const ALL: [Self; 11] = [
        Self::Overview,
        Self::Timeline,
        Self::Chart,
        Self::History,
        Self::Errors,
        Self::AbsentHandler,
        Self::AbsentGroup,
        Self::OneJob,
        Self::RetryCount,
        Self::Run,
        Self::Log,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Self::Overview => "The overview",
            Self::Timeline => "Its timeline",
            Self::Chart => "Its chart",
            Self::History => "The history",
            Self::Errors => "Errors only",
            Self::AbsentHandler => "A handler with no runs",
            Self::AbsentGroup => "A group with no runs",
            Self::OneJob => "One job's runs",
            Self::RetryCount => "The count before a retry",
            Self::Run => "One run",
            Self::Log => "Its log",
        }
    }
}

/// A part of the `snapshot` workload. A size is taken at its end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    Before,
    Held,
    /// The last tenth of `Held`, when the most dead rows have gathered.
    LastHeld,
    After,
}

#[derive(Default)]
pub struct Report {
    pub figures: Vec<(Measure, f64)>,
    /// Why the case didn't finish.
    pub note: Option<String>,
}

#[derive(Default)]
pub struct Results {
    reports: BTreeMap<Case, Vec<Report>>,
    pub has_failure: bool,
}

impl Results {
    pub fn add(&mut self, case: Case, report: Report) {
        self.reports.entry(case).or_default().push(report);
    }

    pub fn cases(&self, workload: Workload) -> impl Iterator<Item = Case> {
        self.reports.keys().copied().filter(move |case| case.workload == workload)
    }

    pub fn values(&self, case: Case, measure: Measure) -> impl Iterator<Item = f64> {
        let figures = self.reports(case).flat_map(|report| &report.figures);
        figures.filter(move |(of, _)| *of == measure).map(|&(_, value)| value)
    }

    pub fn median(&self, case: Case, measure: Measure) -> Option<f64> {
        bench_common::median(self.values(case, measure))
    }

    pub fn ratio(&self, case: Case, base: Case, measure: Measure) -> Option<f64> {
        let ratio = self.median(case, measure)? / self.median(base, measure)?;
        (case != base && ratio.is_finite()).then_some(ratio)
    }

    pub fn notes(&self, case: Case) -> Vec<&str> {
        self.reports(case).filter_map(|report| report.note.as_deref()).collect()
    }

    fn reports(&self, case: Case) -> impl Iterator<Item = &Report> {
        self.reports.get(&case).into_iter().flatten()
    }
}
