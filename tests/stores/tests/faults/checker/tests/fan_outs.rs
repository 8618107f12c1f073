//! Logs of a workflow in which `map` has two items, and `reduce` reads their outputs.

use scheduler_store_tests::protocol::{Ending, Fact, Run, Verdict};

use super::workflows::step;
use super::{Rule, Story, story};

fn item(index: usize) -> Run {
    let map = step("map");
    Run { id: format!("{}/{index}", map.id), slot: map.slot.with_item(index), ..map }
}

/// The first item has completed under fence 1, from 0 to 10.
fn one_item(parallelism: u32) -> Story {
    let listing = Fact::Listing { fan_out: step("map").slot, items: 2, parallelism };
    story().log(0, 0, listing).start(0, &item(0), 1, 1).complete(10, &item(0), 1)
}

/// The second has too, under fence 2, from 20 to 30.
fn both_items() -> Story {
    one_item(1).start(20, &item(1), 2, 1).complete(30, &item(1), 2)
}

impl Story {
    fn gather(self) -> Self {
        self.record(&step("map"), 0, Verdict::Gathered)
    }

    fn reduce(self, at: u64, fence: u64, read: &[u64]) -> Self {
        let fences = read.iter().copied().map(Some).collect();
        let outputs = Fact::Outputs { fan_out: step("map").slot, fences };
        self.start(at, &step("reduce"), fence, 1).log(at, fence, outputs)
    }
}

#[test]
fn passes_a_recovered_item_whose_old_handler_goes_on() {
    let evidence = (one_item(1).start(20, &item(1), 2, 1).start(150, &item(1), 3, 1))
        .complete(160, &item(1), 3)
        .gather()
        .reduce(170, 4, &[1, 3])
        .end(175, 2, Ending::Succeeded)
        .complete(180, &step("reduce"), 4)
        .conclude(Verdict::Completed)
        .evidence();
    assert_eq!(evidence.violations(), []);
    let counts = evidence.counts();
    assert_eq!([counts.fan_outs, counts.item_starts, counts.item_recoveries], [1, 3, 1]);
}

#[test]
fn finds_an_item_that_is_missing_repeated_or_not_listed() {
    let rule = Rule::ItemsSucceedOnce;
    one_item(1).gather().breaks(rule, "has 0 accepted");
    (one_item(1).start(20, &item(1), 2, 1).tell_of_success(30, &item(1), 2))
        .start(150, &item(1), 3, 1)
        .complete(160, &item(1), 3)
        .gather()
        .also_breaks(rule, "has 2 accepted");
    both_items().start(40, &item(2), 3, 1).breaks(rule, "isn't as listed");

    let (run, note) = (item(1), "0".into());
    let start = Fact::Start { run, fence: 2, attempt: 1, note, after: Vec::new(), reduces: None };
    one_item(1).log(20, 2, start).breaks(rule, "with the note \"0\"");
}

#[test]
fn finds_a_reduce_step_that_did_not_wait() {
    let (rule, reduce) = (Rule::ReduceStepsWaitForAllItems, step("reduce"));
    story().start(0, &reduce, 1, 1).breaks(rule, "before there was a list");
    one_item(1).start(20, &reduce, 2, 1).breaks(rule, "before item 1");
    both_items().start(25, &reduce, 3, 1).breaks(rule, "before item 1");
    // It was claimed first, by a node that then froze.
    (one_item(1).start(20, &item(1), 3, 1).complete(30, &item(1), 3).start(40, &reduce, 2, 1))
        .breaks(rule, "before item 1");
}

#[test]
fn finds_a_reduce_step_with_two_results_or_none() {
    let (reduce, started) = (step("reduce"), || both_items().gather().reduce(40, 3, &[1, 2]));
    (started().tell_of_success(50, &reduce, 3).reduce(150, 4, &[1, 2]).complete(160, &reduce, 4))
        .also_breaks(Rule::StepsCompleteOnce, "under {3, 4}");
    (started().record(&reduce, 0, Verdict::Skipped).conclude(Verdict::Completed))
        .breaks(Rule::WorkflowsRunToTheirEnd, "Skipped");
}

#[test]
fn finds_outputs_that_are_missing_stale_or_out_of_order() {
    for read in [&[1][..], &[1, 7], &[2, 1], &[1, 2, 2]] {
        both_items().reduce(40, 3, read).breaks(Rule::ReduceStepsSeeEveryOutput, "was read as");
    }
}

#[test]
fn finds_more_live_items_than_the_parallelism() {
    let together = |most| one_item(most).start(5, &item(1), 2, 1);
    assert_eq!(together(2).complete(30, &item(1), 2).evidence().violations(), []);
    together(1).complete(30, &item(1), 2).breaks(Rule::ParallelismHolds, "2 live items");
    // It had its place from the attempt that was lost.
    (together(1).start(150, &item(1), 3, 1).complete(160, &item(1), 3))
        .breaks(Rule::ParallelismHolds, "2 live items");
}

#[test]
fn finds_a_fan_out_that_never_settles() {
    both_items().log(0, 0, Fact::Added("job".into())).breaks(Rule::NothingIsLost, "never done");
}
