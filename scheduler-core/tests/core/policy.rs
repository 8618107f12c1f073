use std::time::Duration;

use scheduler_core::Overlap::{Allow, Queue, Skip};
use scheduler_core::internal::{Admission, Arrival, Policy};

use crate::support::*;

#[test]
fn overlap_follows_the_job_or_else_the_trigger() {
    for (overlap, default, expected) in [
        (None, Skip, Admission::Skip),
        (None, Queue, Admission::Supersede),
        (Some(Queue), Skip, Admission::Supersede),
        (Some(Skip), Queue, Admission::Skip),
        (Some(Allow), Skip, Admission::Start),
    ] {
        let policy = Policy { overlap, ..Policy::DEFAULT };
        assert_eq!(policy.admit(Arrival::Recurring(default), 0), Admission::Start);
        assert_eq!(policy.admit(Arrival::Recurring(default), 1), expected);
    }
}

#[test]
fn past_the_limit_only_recurring_slots_are_skipped() {
    for (policy, limit) in [
        (Policy { overlap: Some(Allow), ..Policy::DEFAULT }, 256),
        (Policy { max_concurrent: Some(3), ..Policy::DEFAULT }, 3),
    ] {
        assert_eq!(policy.admit(Arrival::Recurring(Queue), limit - 1), Admission::Start);
        assert_eq!(policy.admit(Arrival::Recurring(Queue), limit), Admission::Skip);
        for arrival in [Arrival::OneShot, Arrival::CatchUp, Arrival::Manual] {
            assert_eq!(policy.admit(arrival, limit), Admission::Wait);
        }
    }
}

#[test]
fn retries_back_off_up_to_a_ceiling() {
    let policy = Policy { retries: 100, max_backoff: SECOND * 10, ..Policy::DEFAULT };
    for (attempt, seconds) in [(1, 1), (2, 2), (3, 4), (4, 8), (5, 10), (64, 10), (100, 10)] {
        let (least, delay) = (SECOND * seconds, policy.retry_delay(attempt, "job", 0).unwrap());
        assert!((least..=least + least / 4).contains(&delay), "{attempt}: {delay:?}");
    }
    assert_ne!(policy.retry_delay(5, "a", 0), policy.retry_delay(5, "b", 0));
    assert_eq!(policy.retry_delay(101, "job", 0), None);
    assert_eq!(Policy::DEFAULT.retry_delay(1, "job", 0), None);
}

#[test]
fn a_bad_policy_is_refused_by_its_key() {
    let usual = Policy::DEFAULT;
    assert_eq!(usual.check(), Ok(()));
    for (policy, key) in [
        (Policy { timeout: Some(Duration::ZERO), ..usual.clone() }, "`timeout`"),
        (Policy { backoff: Duration::MAX, ..usual.clone() }, "`backoff`"),
        (Policy { max_backoff: Duration::MAX, ..usual.clone() }, "`max_backoff`"),
        (Policy { misfire_grace: Duration::MAX, ..usual.clone() }, "`misfire_grace`"),
        (Policy { max_catch_up: 0, ..usual.clone() }, "`max_catch_up`"),
        (Policy { max_concurrent: Some(0), ..usual.clone() }, "`max_concurrent`"),
        (
            Policy { max_concurrent: Some(2), overlap: Some(Skip), ..usual.clone() },
            "`max_concurrent`",
        ),
    ] {
        assert!(policy.check().unwrap_err().starts_with(key), "{key}");
    }
}
