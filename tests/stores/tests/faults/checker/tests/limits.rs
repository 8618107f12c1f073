use scheduler_store_tests::protocol::{Ending, Fact, Run};

use super::{Rule, Story, run, story};

fn of_own_job(fence: u64) -> Run {
    let mut run = run(&fence.to_string(), 0);
    run.slot.job = run.id.clone();
    run
}

impl Story {
    fn limited(self, at: u64, fence: u64) -> Self {
        self.start(at, &of_own_job(fence), fence, 1).log(
            at,
            fence,
            Fact::Limited { fence, tenant: "acme".into() },
        )
    }

    /// Two runs of one tenant go from 0 to 50, and a third starts at 10.
    fn crowded(self) -> Self {
        let story = self.limited(0, 1).limited(0, 2).limited(10, 3);
        story.complete(50, &of_own_job(1), 1).complete(50, &of_own_job(2), 2)
    }

    fn credited(self, credits: usize) -> Self {
        let story = self.limited(0, 1).log(5, 1, Fact::Crediting(1)).complete(9, &of_own_job(1), 1);
        Self { credits: vec!["1".into(); credits], ..story }
    }
}

#[test]
fn finds_more_live_leases_than_a_limit_allows() {
    story().crowded().complete(60, &of_own_job(3), 3).breaks(Rule::LimitsHold, "tenant/acme had 3");
}

#[test]
fn passes_a_handler_that_goes_on_without_its_lease() {
    assert_eq!(story().crowded().end(60, 3, Ending::Succeeded).evidence().violations(), []);
}

#[test]
fn finds_a_permit_that_has_no_run() {
    Story { permits: vec![("a".into(), "cpu".into(), 1)], ..story() }
        .breaks(Rule::NoPermitLeaks, "1 permits of cpu");
}

#[test]
fn finds_a_credit_that_is_missing_repeated_or_has_no_success() {
    assert_eq!(story().credited(1).evidence().violations(), []);
    story().credited(0).breaks(Rule::CreditsComeExactlyOnce, "0 credits for 1");
    story().credited(2).breaks(Rule::CreditsComeExactlyOnce, "2 credits for 1");
    Story { credits: vec!["1".into()], ..story() }
        .breaks(Rule::CreditsComeExactlyOnce, "1 credits for 0");
}
