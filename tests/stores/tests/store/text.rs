//! Awkward text and data come back from a store as they went in.

use scheduler_runtime::{ErrorKind, Job, JobFilter, Trigger};

use crate::listing::listed;
use crate::support::*;

on_both_stores!(in_virtual_time:
    ids_and_groups_may_hold_anything_but_control_characters,
    filters_take_their_text_literally,
    a_nul_in_a_query_matches_nothing,
    data_and_output_come_back_unchanged,
    data_beyond_the_limits_is_refused,
    an_error_may_hold_any_text,
);

const AWKWARD: [&str; 9] =
    ["'); SELECT 1; --", "\"{a,b}\"", "100%", "a_b", "\\u0000\\", "$1 ?", "NULL", "007", "Ünï 🕰"];

fn nested(levels: usize) -> Value {
    (0..levels).fold(json!(1), |inner, _| json!([inner]))
}

async fn ids_and_groups_may_hold_anything_but_control_characters(world: &World<'_>) {
    let builder = AWKWARD.iter().fold(world.node(), |node, text| node.handler(text, note));
    let node = builder.start().await.unwrap();
    for text in AWKWARD {
        let job = Job::for_handler(text, text).group(text).trigger(Trigger::at(at(1)).id(text));
        node.add(job).await.unwrap();
    }
    world.pass(1).await;
    for text in AWKWARD {
        assert_eq!(world.history(text).await[0].info().trigger_id(), Some(text));
        assert_eq!(node.pause_group(text).await.unwrap(), 1);
        let filter = JobFilter::new().group(text).handler(text).id_prefix(text).search(text);
        assert_eq!(listed(&node, filter).await, [text]);
        assert_eq!(node.remove_group(text).await.unwrap(), 1);
    }
    assert_refused(node.add(once("a\0b", 9)).await, ErrorKind::Invalid, "control character");
    assert_refused(
        node.add(once("a", 9).group("\0")).await,
        ErrorKind::Invalid,
        "control character",
    );
}

async fn filters_take_their_text_literally(world: &World<'_>) {
    let node = world.start().await;
    let ids = ["100%", "1000", "a_b", "axb", "a\u{10FFFF}z", "ÄRGER", "ärger"];
    node.add_all(ids.map(|id| once(id, 9))).await.unwrap();
    let all = JobFilter::new;
    assert_eq!(listed(&node, all().search("%")).await, ["100%"]);
    assert_eq!(listed(&node, all().id_prefix("a_")).await, ["a_b"]);
    assert_eq!(listed(&node, all().id_prefix("a")).await, ids[2..5]);
    assert_eq!(listed(&node, all().search("Ärg")).await, ["ÄRGER", "ärger"]);
    assert_eq!(listed(&node, all().id_prefix("ä")).await, ["ärger"]);
}

async fn a_nul_in_a_query_matches_nothing(world: &World<'_>) {
    let (node, text, all) = (world.start().await, "job\0", JobFilter::new);
    node.add(once("job", 0).group("job")).await.unwrap();
    world.pass(0).await;
    for filter in
        [all().group(text), all().handler(text), all().id_prefix(text), all().search(text)]
    {
        assert!(listed(&node, filter).await.is_empty());
    }
    assert!(!exists(&node, text).await && world.history(text).await.is_empty());
    assert_eq!(node.remove(text).await.unwrap_err().kind(), ErrorKind::NotFound);
}

async fn data_and_output_come_back_unchanged(world: &World<'_>) {
    let values = [
        json!(AWKWARD),
        json!({"\0": "\0\u{1}\n\u{FFFF}"}),
        json!([0.1 + 0.2, 1.0, 5e-324, f64::MAX, f64::MIN_POSITIVE, u64::MAX, i64::MIN]),
        Value::Null,
        nested(100),
        json!("x".repeat((1 << 20) - 2)),
    ];
    let node = world.start().await;
    for (number, data) in values.iter().enumerate() {
        let (id, job) = (number.to_string(), Job::for_handler(number.to_string(), "echo"));
        node.add(job.data(data).trigger(Trigger::at(at(9)).data(data))).await.unwrap();
        assert!(info(&node, &id).await.data() == Some(data), "value {number} as given");
        node.run_now_with(&id, data).await.unwrap().await;
        assert!(world.history(&id).await[0].output() == Some(data), "value {number} as output");
        assert!(info(&node, &id).await.data() == Some(data), "value {number} as saved");
    }
}

async fn data_beyond_the_limits_is_refused(world: &World<'_>) {
    let node = world.start().await;
    node.add(once("job", 9)).await.unwrap();
    for (data, words) in [(nested(101), "100 levels"), (json!("x".repeat(1 << 20)), "1 MiB")] {
        assert_refused(node.replace(once("job", 9).data(&data)).await, ErrorKind::Invalid, words);
        assert_refused(node.run_now_with("job", &data).await, ErrorKind::Invalid, words);
    }
    assert_eq!(info(&node, "job").await.data(), None);
}

async fn an_error_may_hold_any_text(world: &World<'_>) {
    let (node, message) = (world.start().await, AWKWARD.join("\n") + "\0end");
    node.add(Job::for_handler("job", "fail").data(&message)).await.unwrap();
    node.run_now("job").await.unwrap().await;

    assert_eq!(info(&node, "job").await.stats().last_error(), Some(&*message));
    // PostgreSQL's text can't hold a NUL.
    let recorded = message.replace('\0', "\u{1}");
    assert_eq!(world.history("job").await[0].outcome().error(), Some(&*recorded));
}
