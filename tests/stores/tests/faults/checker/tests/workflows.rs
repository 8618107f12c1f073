//! Logs of a workflow in which `join` waits for `left` and `right`.

use scheduler_store_tests::protocol::{Ending, Fact, Run, Verdict};

use super::{Rule, Story, run, story};

pub fn after(run: &Run) -> Vec<String> {
    match run.slot.step.as_deref() {
        Some("join") => vec!["left".into(), "right".into()],
        _ => Vec::new(),
    }
}

fn step_of(whole: &Run, name: &str) -> Run {
    let id = format!("{}/{name}", whole.id);
    Run { id, slot: whole.slot.with_step(name), workflow: Some(whole.id.clone()) }
}

pub fn step(name: &str) -> Run {
    step_of(&run("a", 0), name)
}

/// `left` has completed under fence 1, and `right` has started under 2.
fn one_branch() -> Story {
    story().start(0, &step("left"), 1, 1).start(0, &step("right"), 2, 1).complete(
        10,
        &step("left"),
        1,
    )
}

fn both_branches() -> Story {
    one_branch().complete(20, &step("right"), 2)
}

impl Story {
    fn read(self, inputs: &[(&str, u64)]) -> Self {
        let inputs = inputs.iter().map(|&(step, fence)| (step.into(), fence)).collect();
        self.log(0, 0, Fact::Inputs(step("join"), inputs))
    }

    pub fn tell_of_success(self, at: u64, run: &Run, fence: u64) -> Self {
        let told = Fact::Finished(run.clone(), Verdict::Succeeded { fence });
        self.end(at, fence, Ending::Succeeded).log(at, fence, told)
    }

    pub fn conclude(self, verdict: Verdict) -> Self {
        self.record(&run("a", 0), 0, verdict)
    }

    /// For a fault that can't help breaking other rules too.
    #[track_caller]
    pub fn also_breaks(self, rule: Rule, words: &str) {
        let found = self.evidence().violations();
        assert!(found.iter().any(|(own, why)| *own == rule && why.contains(words)), "{found:?}");
    }
}

#[test]
fn passes_steps_side_by_side_a_recovered_step_and_a_later_run() {
    let evidence = (one_branch().log(0, 1, Fact::Added("job".into())))
        .start(150, &step("right"), 3, 1)
        .complete(160, &step("right"), 3)
        .start(170, &step("join"), 4, 1)
        .read(&[("left", 1), ("right", 3)])
        .end(175, 2, Ending::Succeeded)
        .log(176, 2, Fact::Finished(step("right"), Verdict::LeaseLost))
        .complete(180, &step("join"), 4)
        .conclude(Verdict::Completed)
        .start(200, &step_of(&run("b", 200), "left"), 5, 1)
        .evidence();
    assert_eq!(evidence.violations(), []);
    let counts = evidence.counts();
    assert_eq!(
        [counts.workflows, counts.step_starts, counts.step_recoveries, counts.joins],
        [1, 5, 1, 1]
    );
}

#[test]
fn finds_a_run_that_is_lost_or_left_unfinished() {
    let added = both_branches().log(0, 1, Fact::Added("job".into()));
    added.breaks(Rule::NothingIsLost, "never done");
    (one_branch().record(&step("right"), 2, Verdict::Succeeded { fence: 2 }))
        .breaks(Rule::NothingIsLost, "recorded as done");

    let (rule, later) = (Rule::WorkflowsRunToTheirEnd, step_of(&run("b", 10), "left"));
    both_branches().start(30, &later, 3, 1).breaks(rule, "left unfinished");
    (both_branches().start(30, &later, 3, 1).start(40, &step("join"), 4, 1))
        .complete(50, &step("join"), 4)
        .conclude(Verdict::Completed)
        .record(&run("b", 10), 0, Verdict::GivenUp)
        .record(&later, 3, Verdict::GivenUp)
        .breaks(rule, "left unfinished");
}

#[test]
fn finds_an_outcome_that_does_not_follow_from_the_steps() {
    let rule = Rule::WorkflowsRunToTheirEnd;
    let right_is = |verdict| one_branch().record(&step("right"), 2, verdict);
    story().conclude(Verdict::Completed).breaks(rule, "with steps []");
    right_is(Verdict::GivenUp).conclude(Verdict::Completed).breaks(rule, "ended as Completed");
    both_branches().conclude(Verdict::GivenUp).breaks(rule, "ended as GivenUp");
    (right_is(Verdict::GivenUp).record(&step("join"), 0, Verdict::Other("Pending".into())))
        .conclude(Verdict::GivenUp)
        .breaks(rule, "Pending");
}

#[test]
fn finds_a_step_that_completed_twice() {
    let (rule, right) = (Rule::StepsCompleteOnce, step("right"));
    let again = |story: Story| story.start(150, &right, 3, 1).complete(160, &right, 3);
    again(one_branch().tell_of_success(20, &right, 2)).also_breaks(rule, "under {2, 3}");
    // The store has overwritten the first result, and no event told of it.
    again(one_branch().start(30, &step("join"), 4, 1).read(&[("left", 1), ("right", 2)]))
        .also_breaks(rule, "under {2, 3}");
}

#[test]
fn finds_a_step_that_did_not_wait() {
    let (rule, words) = (Rule::StepsWaitTheirTurn, "before right had completed");
    let (right, join) = (step("right"), step("join"));
    both_branches().start(15, &join, 3, 1).breaks(rule, words);
    // The handler had returned, but the store never took its result.
    one_branch().end(20, 2, Ending::Succeeded).start(30, &join, 3, 1).breaks(rule, words);
    // The join was claimed first, by a node that then froze.
    (one_branch().start(150, &right, 4, 1).complete(160, &right, 4).start(170, &join, 3, 1))
        .breaks(rule, words);
    both_branches().start(30, &join, 3, 1).read(&[("left", 1)]).breaks(rule, "had the inputs");
}

#[test]
fn finds_a_join_that_was_released_twice() {
    let join = step("join");
    (both_branches().start(30, &join, 3, 1).tell_of_success(40, &join, 3).start(150, &join, 4, 1))
        .also_breaks(Rule::StepsAreReleasedOnce, "succeeded under 3, and started under 4");
}

#[test]
fn finds_a_restart_of_a_step_that_is_no_recovery() {
    let (rule, right) = (Rule::RestartsAreRetriesOrRecoveries, step("right"));
    one_branch().start(150, &right, 2, 1).breaks(rule, "the same fence");
    one_branch().start(50, &right, 3, 1).breaks(rule, "before its lease");
    (story().start(0, &right, 2, 1).start(150, &right, 1, 1).complete(160, &right, 1))
        .also_breaks(Rule::StaleResultsAreRefused, "taken over");
}
