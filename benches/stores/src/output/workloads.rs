//! A table for each workload.

use bench_common::markdown::{MISSING, count, number, percent, print_table};

use super::base;
use crate::case::{Case, Workload};
use crate::cli::{Options, name};
use crate::results::Measure::{self, *};
use crate::results::{Page, Phase, Results};

#[derive(Clone, Copy)]
enum Column {
    Size,
    Waiting,
    Median(Measure),
    RateToBase,
    /// One figure for each node.
    ByRank(fn(usize) -> Measure),
}

pub fn print(results: &Results, workload: Workload, options: &Options) {
    let (title, columns) = layout(workload);
    let headings = columns.iter().map(|&(heading, _)| heading);
    let header = ["Engine"].into_iter().chain(headings).chain(["Notes"]);
    let mut rows = vec![header.map(String::from).collect::<Vec<_>>()];
    for case in results.cases(workload) {
        let mut row = vec![name(case.engine)];
        let cells = columns.iter().map(|&(_, column)| cell(results, case, column, options));
        row.extend(cells.map(|cell| cell.unwrap_or(MISSING.into())));
        row.push(results.notes(case).join("; "));
        rows.push(row);
    }
    if results.cases(workload).all(|case| results.notes(case).is_empty()) {
        rows.iter_mut().for_each(|row| _ = row.pop());
    }
    if rows.len() > 1 {
        print_table(&format!("{}: {title}", name(workload)), &rows);
    }
}

fn layout(workload: Workload) -> (&'static str, Vec<(&'static str, Column)>) {
    use Column::*;
    let jobs = ("Jobs", Size);
    let rate = ("Drained a second", Median(DrainedPerSecond));
    let peak = ("Peak resident, MB", Median(PeakResidentMb));
    let slots = [
        ("Delivered, %", Median(DeliveredPercent)),
        ("Slots repeated", Median(RepeatedSlots)),
        ("p50 lateness, ms", Median(P50Ms)),
        ("p99, ms", Median(P99Ms)),
        ("Max, ms", Median(MaxMs)),
    ];
    match workload {
        Workload::Enqueued | Workload::Drain => (
            if workload == Workload::Drain {
                "one-shots that are all due"
            } else {
                "runs that are all due"
            },
            vec![
                jobs,
                rate,
                ("To graphile-worker", RateToBase),
                ("Seconds", Median(DrainSeconds)),
                ("Added a second", Median(AddedPerSecond)),
                peak,
            ],
        ),
        Workload::Backlog => (
            "the same drain among jobs that wait for next month",
            vec![
                jobs,
                ("Waiting", Waiting),
                rate,
                ("To the fewest waiting", RateToBase),
                ("Resident at the end, MB", Median(ResidentMb)),
                peak,
            ],
        ),
        Workload::Cron => (
            "jobs that are each due every second",
            [&[jobs][..], &slots, &[("Nodes' shares, %", ByRank(SharePercent))]].concat(),
        ),
        Workload::Lone => ("one job on one node", [&[("Starts", Size)][..], &slots].concat()),
        Workload::Pickup => (
            "from a call to the start in another, idle process",
            [&[("Runs", Size)][..], &slots[2..]].concat(),
        ),
        Workload::Distant | Workload::DistantAdded => (
            "jobs of 10 ms, 8 at once, with 10 ms added to each round trip",
            vec![
                jobs,
                rate,
                ("One call, ms", Median(CallMs)),
                ("In round trips", Median(CallRoundTrips)),
            ],
        ),
        Workload::Snapshot => (
            "before, while and after another session holds an old snapshot",
            vec![
                ("Runs a second", Size),
                ("p99 lateness before, ms", Median(PhaseP99Ms(Phase::Before))),
                ("While held", Median(PhaseP99Ms(Phase::Held))),
                ("In the last tenth of that", Median(PhaseP99Ms(Phase::LastHeld))),
                ("After", Median(PhaseP99Ms(Phase::After))),
                ("Tables before, MB", Median(TablesMb(Phase::Before))),
                ("At the release", Median(TablesMb(Phase::Held))),
                ("After", Median(TablesMb(Phase::After))),
                ("History after, MB", Median(HistoryMb(Phase::After))),
            ],
        ),
        Workload::Held => (
            "runs of one key, while those of another are held back",
            [
                &[("Held", Size)][..],
                &slots[2..],
                &[("Queries a second when idle", Median(QueriesPerSecond))],
            ]
            .concat(),
        ),
        Workload::Keyed => (
            "ten runs for each key, with a concurrency of 2",
            vec![("Runs", Size), rate, ("With no limit", Median(UnlimitedPerSecond))],
        ),
        Workload::Rate => (
            "a rate on three nodes",
            vec![
                ("Allowed a second", Size),
                ("Started, % of that", Median(RatePercent)),
                ("Most in any second", Median(MostInAPeriod)),
            ],
        ),
        Workload::Priority => (
            "runs with a high priority, on a node that is full of runs of 20 ms",
            [
                &[("Waiting", Size)][..],
                &slots[2..],
                &[("Most that started first", Median(MostOvertaking))],
            ]
            .concat(),
        ),
        Workload::Sharing => (
            "runs of 5 s on three idle nodes",
            vec![
                ("Runs", Size),
                ("On each node", ByRank(NodeRuns)),
                ("Last start, ms", Median(MaxMs)),
            ],
        ),
        Workload::Upgrade => (
            "opening a store that is in format 1",
            vec![
                ("Jobs, and runs in the history", Size),
                ("Seconds", Median(UpgradeSeconds)),
                peak,
            ],
        ),
        Workload::Idle => (
            "a node whose jobs wait for next month",
            vec![jobs, ("Queries a second", Median(QueriesPerSecond))],
        ),
        Workload::Console => (
            "the console's answers, in milliseconds",
            vec![
                jobs,
                ("A page", Median(PageMs)),
                ("A search", Median(SearchMs)),
                ("A filter", Median(FilterMs)),
                ("Slowest of those", Median(SlowestPageMs)),
                ("The overview", Median(OverviewMs)),
                ("p99 lateness", Median(P99Ms)),
                ("p99 when not asked", Median(QuietP99Ms)),
                ("Max", Median(MaxMs)),
                ("Max when not asked", Median(QuietMaxMs)),
            ],
        ),
        Workload::History => {
            let pages = Page::ALL.map(|page| (page.title(), Median(HistoryPageMs(page))));
            let slowest = ("Slowest answer", Median(SlowestPageMs));
            (
                "the console's answers over a long history, in milliseconds",
                [&[("Runs", Size)], &pages[..], &[slowest]].concat(),
            )
        }
        Workload::RetryAll | Workload::CancelAll => (
            "one call, and the lateness of other jobs in milliseconds",
            vec![
                ("Runs", Size),
                ("Seconds", Median(CallSeconds)),
                ("p99 in memory", Median(P99Ms)),
                ("p99 before", Median(QuietP99Ms)),
                ("Max in memory", Median(MaxMs)),
                ("Max before", Median(QuietMaxMs)),
                ("Max of a stored job", Median(StoredMaxMs)),
                ("Its max before", Median(StoredQuietMaxMs)),
            ],
        ),
        Workload::Logging => (
            "a handler that only logs, in milliseconds",
            vec![
                ("Lines", Size),
                ("The handler", Median(HandlerMs)),
                ("With no layer", Median(UnloggedHandlerMs)),
                ("From enqueue to end", Median(RunMs)),
                ("With no layer", Median(UnloggedRunMs)),
                ("Lines kept", Median(LinesKept)),
            ],
        ),
        Workload::Poll => (
            "polls of a source whose objects are unchanged",
            vec![
                ("Objects", Size),
                ("First poll, ms", Median(FirstPollMs)),
                ("Poll, ms", Median(PollMs)),
                ("`list` alone, ms", Median(ListMs)),
                ("µs an object", Median(MicrosPerObject)),
                ("p99 lateness, ms", Median(P99Ms)),
                ("p99 with no poll", Median(QuietP99Ms)),
                ("Max, ms", Median(MaxMs)),
                ("Max with no poll", Median(QuietMaxMs)),
            ],
        ),
        Workload::Notify => (
            "from an id on a stream to the changed schedule",
            vec![
                ("Ids", Size),
                ("p50, ms", Median(P50Ms)),
                ("p99, ms", Median(P99Ms)),
                ("Max, ms", Median(MaxMs)),
            ],
        ),
        Workload::Workflow => (
            "the overhead of a step",
            vec![
                ("Steps", Size),
                ("In a chain, µs", Median(ChainStepMicros)),
                ("In a fan-out with a join, µs", Median(FanOutStepMicros)),
            ],
        ),
        Workload::FanOut => (
            "items that do nothing, from the enqueue to the end",
            vec![
                ("Items", Size),
                ("An item, µs", Median(ItemMicros)),
                ("A plain enqueued run, µs", Median(RunMicros)),
                peak,
                ("Items on each of three nodes", ByRank(NodeRuns)),
            ],
        ),
        Workload::Sleeping => (
            "workflows' runs that sleep for three days",
            vec![
                ("Runs", Size),
                ("Resident with none, MB", Median(IdleResidentMb)),
                ("Once it has put them to sleep", Median(ResidentMb)),
                ("After a restart", Median(RestartedResidentMb)),
                ("Leases", Median(Leases)),
                ("Queries a second", Median(QueriesPerSecond)),
            ],
        ),
    }
}

fn cell(results: &Results, case: Case, column: Column, options: &Options) -> Option<String> {
    Some(match column {
        Column::Size => count(case.size.into()),
        Column::Waiting => count(case.waiting.into()),
        Column::Median(DeliveredPercent) => percent(results.median(case, DeliveredPercent)?),
        Column::Median(measure) => number(results.median(case, measure)?),
        Column::RateToBase => {
            number(results.ratio(case, base(case, options), DrainedPerSecond)?) + "×"
        }
        Column::ByRank(measure) => {
            let shares = (0..).map_while(|rank| results.median(case, measure(rank)));
            shares.map(number).collect::<Vec<_>>().join(" / ")
        }
    })
}
