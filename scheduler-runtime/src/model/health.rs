//! What it means for a scheduler to be healthy. The API, the page and the command line all show
//! the [`Health::problems`] that are decided here.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use scheduler_core::Zone;
use smol_str::SmolStr;

use super::error::Error;
use super::node::NodeInfo;
use super::source_object::HANDLER_PREFIX;

const DEFAULT_MAX_LAG: Duration = Duration::from_secs(60);

/// How a scheduler stands, for a readiness probe or an alert.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> Result<(), scheduler_runtime::Error> {
/// let scheduler = scheduler_runtime::Scheduler::builder().start().await?;
///
/// let health = scheduler.health().await;
/// for problem in health.problems() {
///     eprintln!("{problem}");
/// }
/// assert!(health.is_healthy());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Health {
    /// Absent with no store.
    store: Option<Result<StoreHealth, Error>>,
    lag: Duration,
    max_lag: Duration,
    /// Of the jobs in memory and in the store.
    overdue: JobCount,
    /// What keeps failing in this process.
    failing: Vec<HealthProblem>,
    is_stopped: bool,
}

/// What a store reports about all its nodes and jobs.
#[derive(Clone, Debug)]
pub(crate) struct StoreHealth {
    pub lag: Duration,
    pub unreadable: JobCount,
    pub orphaned: JobCount,
    #[cfg_attr(not(feature = "_store"), expect(dead_code))]
    pub overdue: JobCount,
    pub missing_handlers: Vec<MissingHandler>,
    /// The live nodes. The calling node's problems are omitted.
    pub nodes: Vec<NodeInfo>,
}

/// A number of jobs, and the id of one of them.
#[derive(Clone, Debug, Default)]
pub(crate) struct JobCount {
    pub count: usize,
    pub example: Option<SmolStr>,
}

/// A handler that no live node has, although a job has a run to come that needs it.
#[derive(Clone, Debug)]
pub(crate) struct MissingHandler {
    pub name: SmolStr,
    /// The job that needs it soonest, or `None` if that is a step of a workflow.
    pub job: Option<SmolStr>,
}

/// One thing that is wrong. It prints as its [`reason`](Self::reason).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HealthProblem {
    pub(crate) kind: HealthProblemKind,
    pub(crate) reason: String,
}

/// The broad cause of a [`HealthProblem`]. It is serialized in snake case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HealthProblemKind {
    /// The store didn't answer, so nothing else is known of it.
    StoreUnreachable,
    /// No node has been heard from within its lease or, with no store, shutdown has begun.
    NoLiveNode,
    /// Due work has waited for longer than the [limit](Health::max_lag).
    Lagging,
    /// Some jobs are [unreadable](crate::JobState::Unreadable).
    UnreadableJobs,
    /// Some jobs are [orphaned](crate::JobState::Orphaned).
    OrphanedJobs,
    /// A node keeps failing to list a [source](crate::Source), or to mark its plans.
    SourceFailing,
    /// A node keeps failing to apply the retention, or to do other upkeep of the store.
    MaintenanceFailing,
    /// The store answers, but keeps refusing a node's claims or the outcomes of its runs.
    WritesFailing,
    /// The live nodes have different time zone rules. It is only a [warning](Health::warnings).
    ZoneRulesDiffer,
    /// A job has a run to come, and no live node has its named handler or its
    /// [source](crate::Source).
    MissingHandler,
    /// Some jobs have gone without a success for [longer than expected](crate::Job::expect_success_within).
    OverdueJobs,
}

impl Health {
    pub(crate) fn of_node(lag: Duration, overdue: JobCount, failing: Vec<HealthProblem>) -> Self {
        Self { store: None, lag, max_lag: DEFAULT_MAX_LAG, overdue, failing, is_stopped: false }
    }

    pub(crate) fn stopped(self, is_stopped: bool) -> Self {
        Self { is_stopped, ..self }
    }

    #[cfg(feature = "_store")]
    pub(crate) fn with_store(mut self, store: Result<StoreHealth, Error>) -> Self {
        store.iter().for_each(|store| self.overdue.add(&store.overdue));
        Self { store: Some(store), ..self }
    }

    fn answer(&self) -> Option<&StoreHealth> {
        self.store.as_ref()?.as_ref().ok()
    }

    /// Sets how long due work may have waited before that is a problem. The default is a minute.
    #[must_use]
    pub fn max_lag(self, max_lag: Duration) -> Self {
        Self { max_lag, ..self }
    }

    /// Whether there are no [`problems`](Self::problems).
    pub fn is_healthy(&self) -> bool {
        self.problems().is_empty()
    }

    /// All that is wrong, the gravest first.
    pub fn problems(&self) -> Vec<HealthProblem> {
        use HealthProblemKind::{
            Lagging, NoLiveNode, OrphanedJobs, OverdueJobs, StoreUnreachable, UnreadableJobs,
        };

        let store = self.answer();
        let is_lagging = self.lag() > self.max_lag;
        let checks = [
            (
                StoreUnreachable,
                self.store_error().map(|why| format!("the store can't be used: {why}")),
            ),
            (NoLiveNode, self.is_stopped.then(|| Error::stopped().to_string())),
            (
                NoLiveNode,
                (self.live_nodes() == Some(0)).then(|| "no node is live, so no job runs".into()),
            ),
            (
                Lagging,
                is_lagging.then(|| {
                    let lag = Duration::from_millis(self.lag().as_millis() as u64);
                    format!(
                        "due work has waited {lag:?} for a node or for room, and the limit is {:?}",
                        self.max_lag
                    )
                }),
            ),
            (
                UnreadableJobs,
                store.and_then(|own| own.unreadable.describe("can't be read", "can't be read")),
            ),
            (
                OrphanedJobs,
                store.and_then(|own| {
                    own.orphaned.describe(
                        "is orphaned: no live node has its code",
                        "are orphaned: no live node has their code",
                    )
                }),
            ),
            (
                OverdueJobs,
                self.overdue.describe(
                    "is overdue: it has not succeeded in the time expected",
                    "are overdue: they have not succeeded in the time expected",
                ),
            ),
        ];
        let found = checks
            .into_iter()
            .filter_map(|(kind, reason)| Some(HealthProblem { kind, reason: reason? }));
        // With no live node, every handler is missing, and `NoLiveNode` says so already.
        let missing = store.iter().filter(|own| !own.nodes.is_empty());
        let missing = missing.flat_map(|own| &own.missing_handlers).map(MissingHandler::problem);
        let elsewhere = store.iter().flat_map(|own| &own.nodes).flat_map(|node| {
            node.problems.iter().map(|problem| HealthProblem {
                kind: problem.kind,
                reason: format!("on node {:?}, {problem}", node.name()),
            })
        });
        found.chain(missing).chain(self.failing.iter().cloned()).chain(elsewhere).collect()
    }

    /// What deserves a look, but is usual during a deploy and doesn't make the scheduler unhealthy.
    pub fn warnings(&self) -> Vec<HealthProblem> {
        let nodes = self.answer().into_iter().flat_map(|own| &own.nodes);
        let versions: BTreeSet<_> =
            nodes.map(|node| node.zone_rules().unwrap_or("unknown")).collect();
        let differ = |versions| HealthProblem {
            kind: HealthProblemKind::ZoneRulesDiffer,
            reason: format!(
                "the nodes have different time zone rules ({}), and may disagree on when a job is due",
                Vec::from_iter(versions).join(", ")
            ),
        };
        Vec::from_iter((versions.len() > 1).then(|| differ(versions)))
    }

    /// Whether the store answered. With no store there is nothing to reach, and it is `true`.
    pub fn is_reachable(&self) -> bool {
        self.store_error().is_none()
    }

    /// Why the store didn't answer.
    pub fn store_error(&self) -> Option<&Error> {
        self.store.as_ref()?.as_ref().err()
    }

    /// How long the oldest due work has waited for a node or for room. A run that waits for
    /// another of its own job doesn't count. A store that didn't answer adds nothing to it.
    pub fn lag(&self) -> Duration {
        self.answer().map_or(self.lag, |store| self.lag.max(store.lag))
    }

    /// How many nodes are live. `None` if there is no store, or it didn't answer.
    pub fn live_nodes(&self) -> Option<usize> {
        Some(self.answer()?.nodes.len())
    }

    /// How many stored jobs are [set aside](crate::JobState::Unreadable).
    pub fn unreadable_jobs(&self) -> usize {
        self.answer().map_or(0, |store| store.unreadable.count)
    }

    /// How many stored jobs are [orphaned](crate::JobState::Orphaned).
    pub fn orphaned_jobs(&self) -> usize {
        self.answer().map_or(0, |store| store.orphaned.count)
    }

    /// How many jobs are [overdue](crate::JobInfo::is_overdue).
    pub fn overdue_jobs(&self) -> usize {
        self.overdue.count
    }

    /// The [version of the time zone rules](Zone::rules_version) of the live node that started
    /// last or, if no node says, of this process.
    pub fn zone_rules(&self) -> &str {
        let nodes = self.answer().into_iter().flat_map(|own| &own.nodes);
        nodes.rev().find_map(NodeInfo::zone_rules).unwrap_or(Zone::rules_version())
    }
}

impl JobCount {
    pub fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.example = self.example.take().into_iter().chain(other.example.clone()).min();
    }

    fn describe(&self, of_one: &str, of_many: &str) -> Option<String> {
        let id = self.example.as_ref()?;
        Some(match self.count {
            1 => format!("job {id:?} {of_one}"),
            count => format!("{count} jobs, such as {id:?}, {of_many}"),
        })
    }
}

impl MissingHandler {
    fn problem(&self) -> HealthProblem {
        let (what, name) = match self.name.strip_prefix(HANDLER_PREFIX) {
            Some(source) => ("source", source),
            None => ("handler", &*self.name),
        };
        let job = self.job.as_ref().map_or("a workflow's step".into(), |id| format!("job {id:?}"));
        HealthProblem {
            kind: HealthProblemKind::MissingHandler,
            reason: format!("no live node has the {what} {name:?}, which {job} needs"),
        }
    }
}

impl HealthProblem {
    /// The broad cause.
    pub fn kind(&self) -> HealthProblemKind {
        self.kind
    }

    /// What is wrong, for people. The wording may change.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl fmt::Display for HealthProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}
