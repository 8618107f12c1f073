//! Limits as configuration has them, and the rule for a rate.

use std::time::Duration;

use scheduler_core::internal::{Room, Usage};
use scheduler_core::{Limit, Policies};
use serde_json::json;

#[test]
fn a_limit_is_read_and_written_with_the_names_of_its_setters() {
    let written =
        json!({"name": "cpu", "concurrency": 4, "rate": 10, "period": "1m", "per_node": true});
    let limit = Limit::new("cpu").concurrency(4).rate(10, Duration::from_secs(60)).per_node();
    assert_eq!(serde_json::from_value::<Limit>(written.clone()).unwrap(), limit);
    assert_eq!(json!(limit), written);
    for (config, words) in [
        (json!({"name": "a", "rate": 1}), "`rate` and `period` go together"),
        (json!({"name": "a", "rate": 1, "period": "0s"}), "period"),
        (json!({"name": " "}), "is blank"),
        (json!({"name": "a", "concurrency": -1}), "not a whole number"),
        (json!({"name": "a", "concurency": 1}), "unknown field"),
    ] {
        let error = serde_json::from_value::<Limit>(config).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn policies_have_a_priority_and_limits() {
    let written = json!({"priority": -3, "limit": "mail", "limit_by": {"account": ["a", "b"], "tenant": "acme"}});
    let policies: Policies = serde_json::from_value(written.clone()).unwrap();
    let limits =
        [("account", Some("a")), ("account", Some("b")), ("mail", None), ("tenant", Some("acme"))];
    assert_eq!((policies.priority(), Vec::from_iter(policies.limits())), (-3, limits.to_vec()));
    assert_eq!(json!(policies), written);
}

/// Starts as many as it may, at uneven times, for ten periods.
#[test]
fn no_stretch_of_a_period_has_more_starts_than_the_rate_and_few_are_lost() {
    for most in [1, 7, 256, 257, 1_000, 20_000] {
        let limit = Limit::new("rate").rate(most, Duration::from_secs(1));
        let (mut usage, mut starts, mut now) = (Usage::default(), Vec::new(), 123);
        while now < 10_000_000 {
            match usage.room(&limit, now) {
                Room::For(_) => {
                    usage.start(&limit, now, now);
                    starts.push(now);
                    now += starts.len() as i64 * 7 % 23;
                }
                Room::From(at) => now = at,
                Room::Full => panic!("a rate of {most} is never full"),
            }
        }
        assert!(
            starts.windows(most as usize + 1).all(|own| own[most as usize] - own[0] >= 1_000_000)
        );
        assert_eq!(starts.len(), 10 * most as usize);
        assert!(serde_json::to_string(&usage.starts).unwrap().len() < 5_000);
    }
}
