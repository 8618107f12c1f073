//! `Job::call` and a handler's defaults, wherever jobs are kept.

use std::convert::identity;

use scheduler_runtime::serde_json::json;
use scheduler_runtime::{Data, Job, JobContext, Next, Outcome, SchedulerBuilder, job};

use super::support::*;

async fn doubled(ctx: JobContext, next: Next) -> Outcome {
    let outcome = next.run().await;
    ctx.set_output(ctx.output().and_then(|output| Some(output.as_u64()? * 2)));
    outcome
}

#[job(retries = 2, backoff = 0, group = "sums", middleware = doubled)]
async fn third_time(ctx: JobContext, Data(number): Data<u64>) -> anyhow::Result<()> {
    anyhow::ensure!(ctx.attempt() == 3, "no");
    ctx.set_output(number);
    Ok(())
}

#[job(scope = "node")]
async fn local() {}

fn discovering(builder: SchedulerBuilder) -> SchedulerBuilder {
    builder.discover_in(module_path!())
}

#[apply(everywhere)]
async fn an_enqueued_call_has_its_handlers_defaults_and_middleware() {
    let rig = Rig::with(MIDNIGHT, discovering).await;
    rig.pause_group("sums").await.unwrap();
    let handles = rig.enqueue_all(vec![Job::call(third_time, 21); 2]).await.unwrap();
    rig.until(5.0).await;
    rig.resume_group("sums").await.unwrap();
    for handle in handles {
        assert!(!handle.was_duplicate());
        let run = handle.await;
        assert_eq!((run.output(), run.started_at()), (Some(&json!(42)), Some(wall(5.0))));
    }
}

#[apply(everywhere)]
async fn so_has_one_that_is_added() {
    let rig = Rig::with(MIDNIGHT, discovering).await;
    rig.put(Job::call(third_time, 21).id("a")).await;
    assert_eq!(rig.run_now("a").await.unwrap().await.output(), Some(&json!(42)));
}

#[apply(on_stores)]
async fn a_scheduler_without_the_handler_has_its_defaults_too() {
    let worker = Rig::with(MIDNIGHT, discovering).await;
    let producer = worker.another(identity, identity).await;
    producer.put(Job::call(third_time, 21).id("called")).await;
    producer.put(Job::for_handler("named", "third_time").data(21)).await;
    assert_eq!(worker.run_now("called").await.unwrap().await.output(), Some(&json!(42)));
    assert_eq!(worker.run_now("named").await.unwrap().await.attempts(), 3);
}

#[apply(on_stores)]
async fn a_default_scope_keeps_a_job_out_of_the_store() {
    let rig = Rig::with(MIDNIGHT, discovering).await;
    rig.put(Job::for_handler("a", "local")).await;
    let run = rig.submit(Job::call(local, ()).trigger(once(5.0))).await;
    let other = rig.another(identity, discovering).await;
    assert!(other.job("a").await.unwrap().is_none());
    assert!(other.find_run(run.run_id()).await.unwrap().is_none());
    assert!(run.await.outcome().is_success());
}
