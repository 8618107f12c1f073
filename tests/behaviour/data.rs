use scheduler_runtime::serde_json::{Value, json};
use scheduler_runtime::{Data, Event, Job, JobContext};
use serde::{Deserialize, Serialize};

use crate::rig::*;

async fn echo(ctx: JobContext, Data(data): Data<Value>) {
    ctx.set_output(data);
}

fn outputs(rig: &Rig) -> Vec<Value> {
    let output =
        |event| if let Event::Finished(run) = event { run.output().cloned() } else { None };
    rig.drain().into_iter().filter_map(output).collect()
}

#[apply(everywhere)]
async fn trigger_and_request_data_are_merged_over_the_jobs_for_that_run() {
    let rig = Rig::new().await;
    let job = Job::new("a", echo).data(json!({"to": "all", "kind": "plain"}));
    rig.put(job.trigger(once(1.0).data(json!({"kind": "weekly"}))).trigger(once(2.0))).await;
    rig.run_now_with("a", json!({"to": "ops", "urgent": true})).await.unwrap();
    rig.until(3.0).await;
    let expected = [
        json!({"to": "ops", "kind": "plain", "urgent": true}),
        json!({"to": "all", "kind": "weekly"}),
        json!({"to": "all", "kind": "plain"}),
    ];
    assert_eq!(outputs(&rig), expected);
}

#[apply(everywhere)]
async fn one_handler_serves_many_jobs() {
    let rig = Rig::with(MIDNIGHT, |builder| builder.handler("echo", echo)).await;
    for customer in 1..=3 {
        rig.put(
            Job::for_handler(format!("remind/{customer}"), "echo")
                .data(customer)
                .trigger(once(1.0)),
        )
        .await;
    }
    rig.until(2.0).await;
    assert_eq!(outputs(&rig), [1, 2, 3]);
    assert_eq!(rig.info("remind/2").await.handler(), Some("echo"));
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Counter {
    runs: u32,
}

/// Takes a second, and fails if its slot is second 4.
async fn count(ctx: JobContext, Data(Counter { runs }): Data<Counter>) -> anyhow::Result<()> {
    ctx.set_output(runs);
    ctx.save_data(Counter { runs: runs + 1 })?;
    tokio::time::sleep(secs(1.0)).await;
    anyhow::ensure!(ctx.scheduled_at() != wall(4.0));
    Ok(())
}

#[apply(everywhere)]
async fn the_next_run_sees_saved_data_unless_the_run_failed() {
    let rig = Rig::new().await;
    rig.put(Job::new("a", count).trigger(rate(2.0))).await;
    rig.until(9.5).await;
    assert_eq!(outputs(&rig), [0, 1, 2, 2, 3]);
    assert_eq!(rig.info("a").await.data(), Some(&json!({"runs": 4})));
}

#[apply(everywhere)]
async fn what_a_failed_attempt_saved_is_dropped_though_a_retry_succeeds() {
    let rig = Rig::new().await;
    let job = rig.doing("a", |ctx, earlier| async move {
        if earlier == 0 {
            ctx.save_data("spoilt")?;
            ctx.set_output("spoilt");
            anyhow::bail!("no");
        }
        Ok(())
    });
    rig.put(job.data("fresh").retries(1)).await;
    let run = rig.run_now("a").await.unwrap().await;
    assert_eq!((run.attempts(), run.output()), (2, None));
    assert_eq!(rig.info("a").await.data(), Some(&json!("fresh")));
}

#[apply(everywhere)]
async fn saved_data_survives_a_replacement_unless_that_brings_new_data() {
    let rig = Rig::new().await;
    let job = |runs| Job::new("a", count).data(Counter { runs }).trigger(rate(10.0));
    rig.put(job(0)).await;
    rig.until(5.0).await;
    rig.replace(job(0)).await.unwrap();
    rig.until(10.5).await;
    rig.replace(job(50)).await.unwrap();
    rig.until(25.0).await;
    assert_eq!(outputs(&rig), [0, 1, 50]);
}

#[apply(everywhere)]
async fn data_that_cannot_be_decoded_fails_without_retry() {
    let rig = Rig::new().await;
    rig.put(Job::new("a", count).data(json!({"runs": "many"})).retries(3)).await;
    let run = rig.run_now("a").await.unwrap().await;
    assert_eq!(run.attempts(), 1);
    let error = run.outcome().error().unwrap();
    assert!(error.contains("Counter") && error.contains("expected u32"), "{error}");
}

#[apply(everywhere)]
async fn oversized_data_is_refused_and_the_old_data_stays() {
    let rig = Rig::new().await;
    let huge = || "x".repeat(1 << 20);
    rig.put(Job::new("a", move |ctx: JobContext| async move { ctx.save_data(huge()) }).data(1))
        .await;
    assert!(rig.run_now_with("a", huge()).await.unwrap_err().to_string().contains("1 MiB"));
    assert!(rig.run_now("a").await.unwrap().await.outcome().error().unwrap().contains("1 MiB"));
    assert_eq!(rig.info("a").await.data(), Some(&json!(1)));
}

#[apply(everywhere)]
async fn saving_the_merged_data_does_not_make_a_requests_keys_the_jobs() {
    let rig = Rig::new().await;
    let bump = |ctx: JobContext, Data(mut data): Data<Value>| async move {
        data["runs"] = json!(1);
        data["limit"] = json!(7);
        ctx.save_data(data)
    };
    rig.put(Job::new("a", bump).data(json!({"runs": 0, "to": "all"}))).await;
    rig.run_now_with("a", json!({"to": "ops", "dry_run": true, "limit": 5})).await.unwrap().await;
    assert_eq!(rig.info("a").await.data(), Some(&json!({"runs": 1, "to": "all", "limit": 7})));
}
