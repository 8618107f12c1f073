//! The checker on small logs, each with one thing wrong.

mod fan_outs;
mod limits;
mod signals;
mod workflows;

use scheduler_store_tests::protocol::{Ending, Entry, Fact, Run, Slot, Time, Verdict};

use super::rules::Rule;
use super::{Counts, Evidence};
use crate::harness::{Record, ms};

/// Times are in milliseconds, and a lease lasts 100. Each fence is on a node of its own.
#[derive(Default)]
struct Story {
    log: Vec<Entry>,
    history: Vec<Record>,
    steps: Vec<Record>,
    credits: Vec<String>,
    permits: Vec<(String, String, u64)>,
}

fn run(id: &str, slot: u64) -> Run {
    let slot = Slot {
        job: "job".into(),
        trigger: None,
        time: Time::UNIX_EPOCH + ms(slot),
        step: None,
        item: None,
    };
    Run { id: id.into(), slot, workflow: None }
}

impl Story {
    fn log(mut self, at: u64, fence: u64, fact: Fact) -> Self {
        self.log.push(Entry { node: format!("node-{fence}"), at: Time::UNIX_EPOCH + ms(at), fact });
        self
    }

    fn start(self, at: u64, run: &Run, fence: u64, attempt: u32) -> Self {
        let note = run.slot.item.map(|index| index.to_string()).unwrap_or_default();
        let reduces = (run.slot.step.as_deref() == Some("reduce")).then(|| "map".into());
        let (run, after) = (run.clone(), workflows::after(run));
        self.log(at, fence, Fact::Start { run, fence, attempt, note, after, reduces })
    }

    fn end(self, at: u64, fence: u64, ending: Ending) -> Self {
        self.log(at, fence, Fact::End { fence, ending })
    }

    fn record(mut self, run: &Run, fence: u64, verdict: Verdict) -> Self {
        let records = if run.workflow.is_some() { &mut self.steps } else { &mut self.history };
        records.push(Record { run: run.clone(), verdict, fence: Some(fence), attempts: 1 });
        self
    }

    /// The handler succeeds, and the store accepts that.
    fn complete(self, at: u64, run: &Run, fence: u64) -> Self {
        self.end(at, fence, Ending::Succeeded).record(run, fence, Verdict::Succeeded { fence })
    }

    fn evidence(self) -> Evidence {
        let mut evidence = Evidence::new(&self.log, self.history, ms(100)).with_steps(self.steps);
        (evidence.ledger.credits, evidence.ledger.permits) = (self.credits, self.permits);
        evidence
    }

    #[track_caller]
    fn breaks(self, rule: Rule, words: &str) {
        let found = self.evidence().violations();
        assert!(
            matches!(&found[..], [(own, why)] if *own == rule && why.contains(words)),
            "{found:?}"
        );
    }
}

fn story() -> Story {
    Story::default()
}

#[test]
fn passes_a_retry_and_a_frozen_handler_that_outlasts_its_lease() {
    let (first, second) = (run("a", 0), run("b", 200));
    let evidence = (story().log(0, 1, Fact::Added("job".into())))
        .start(0, &first, 1, 1)
        .end(10, 1, Ending::Failed)
        .log(11, 1, Fact::Retrying(first.clone(), Verdict::Failed { fence: 1 }))
        .start(20, &first, 2, 2)
        .start(130, &first, 3, 2)
        .complete(140, &first, 3)
        .start(200, &second, 4, 1)
        .end(205, 2, Ending::Succeeded)
        .log(206, 2, Fact::Finished(first.clone(), Verdict::LeaseLost))
        .complete(210, &second, 4)
        .evidence();
    assert_eq!(evidence.violations(), []);
    let expected = Counts {
        acknowledged: 1,
        starts: 4,
        successes: 2,
        retries: 1,
        recoveries: 1,
        given_up: 0,
        refusals: 1,
        refused_successes: 1,
        ..Counts::default()
    };
    assert_eq!(evidence.counts(), expected);
}

#[test]
fn finds_a_lost_job() {
    let (rule, run) = (Rule::NothingIsLost, run("a", 0));
    story().log(0, 1, Fact::Added("job".into())).start(0, &run, 1, 1).breaks(rule, "never done");
    story().record(&run, 1, Verdict::Succeeded { fence: 1 }).breaks(rule, "recorded as done");
}

#[test]
fn finds_a_lost_enqueued_run_though_another_with_its_id_is_done() {
    let enqueued = |run: &str| Fact::Enqueued { run: run.into(), was_duplicate: false };
    let done = run("a", 0);
    (story().log(0, 1, enqueued("a")).start(0, &done, 1, 1).complete(10, &done, 1))
        .log(20, 1, enqueued("b"))
        .breaks(Rule::NothingIsLost, "b was accepted");
}

#[test]
fn finds_a_poison_run_that_is_not_given_up_and_counts_it_apart_if_it_is() {
    let (poison, other) = (run("a", 0), run("b", 10));
    let aborted = || story().start(0, &poison, 1, 1).log(0, 1, Fact::Aborting("a".into()));
    aborted().breaks(Rule::PoisonIsGivenUp, "killed a process");

    let story = aborted().record(&poison, 1, Verdict::GivenUp).record(&other, 2, Verdict::GivenUp);
    let evidence = story.evidence();
    assert_eq!(evidence.violations(), []);
    assert_eq!((evidence.counts().poisoned, evidence.counts().given_up), (1, 1));
}

#[test]
fn finds_a_slot_that_completed_twice() {
    let run = run("a", 0);
    (story().start(0, &run, 1, 1).complete(10, &run, 1))
        .record(&run, 1, Verdict::Succeeded { fence: 1 })
        .breaks(Rule::SlotsCompleteOnce, "ended as");
}

#[test]
fn finds_a_restart_that_is_neither_retry_nor_recovery() {
    let (rule, same, other) = (Rule::RestartsAreRetriesOrRecoveries, run("a", 0), run("b", 0));
    let started = || story().start(0, &same, 1, 1);
    started().start(150, &other, 2, 1).breaks(rule, "another run id");
    started().start(150, &same, 1, 1).breaks(rule, "the same fence");
    started().start(50, &same, 2, 1).breaks(rule, "before its lease");
    started().start(150, &same, 2, 2).breaks(rule, "no failure accounts");
}

#[test]
fn finds_two_live_leases() {
    let (rule, first, second) = (Rule::OneLeaseAtATime, run("a", 0), run("b", 10));
    let both = || story().start(0, &first, 1, 1).start(10, &second, 2, 1);
    both().complete(20, &first, 1).breaks(rule, "two leases");
    // The first is still the store's to recover when the second starts.
    both().breaks(rule, "two leases");
    (both().complete(20, &second, 2).start(150, &first, 3, 1).complete(160, &first, 3))
        .breaks(rule, "two leases");
}

#[test]
fn finds_a_stale_result_that_was_accepted() {
    let (rule, run) = (Rule::StaleResultsAreRefused, run("a", 0));
    let started = || story().start(0, &run, 1, 1);
    started().start(150, &run, 2, 1).complete(160, &run, 1).breaks(rule, "taken over");
    // A recovery under a lower fence.
    story()
        .start(120, &run, 2, 1)
        .start(250, &run, 1, 1)
        .complete(260, &run, 1)
        .breaks(rule, "taken over");
    (started().start(150, &run, 2, 1).end(160, 1, Ending::Failed))
        .log(161, 1, Fact::Retrying(run.clone(), Verdict::Failed { fence: 1 }))
        .breaks(rule, "taken over");
    (started().end(160, 1, Ending::Succeeded))
        .record(&run, 2, Verdict::Succeeded { fence: 1 })
        .breaks(rule, "has the result of 1");
}
