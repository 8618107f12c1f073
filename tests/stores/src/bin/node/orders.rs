//! The calls that a test makes through this node.

use anyhow::Context;
use scheduler_runtime::Scheduler;
use scheduler_runtime::serde_json::{self, Value};
use scheduler_store_tests::protocol::{Description, Fact, Order};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::jobs;
use crate::work::Bench;

/// The process ends with its input, so that it doesn't outlive a test that was itself killed.
pub fn read() -> UnboundedReceiver<Order> {
    let (sender, orders) = unbounded_channel();
    std::thread::spawn(move || {
        for line in std::io::stdin().lines().map_while(Result::ok) {
            _ = sender.send(serde_json::from_str(&line).unwrap());
        }
        std::process::exit(1);
    });
    orders
}

/// One at a time, so that an answer also means that all earlier orders are done.
pub async fn obey(mut orders: UnboundedReceiver<Order>, scheduler: Scheduler, bench: Bench) {
    for number in 1.. {
        let Some(order) = orders.recv().await else { return };
        let answer = carry_out(order, &scheduler, &bench).await;
        bench.log.write(Fact::Answer(number, answer.map_err(|error| error.to_string())));
    }
}

async fn carry_out(order: Order, scheduler: &Scheduler, bench: &Bench) -> anyhow::Result<Value> {
    match order {
        Order::Add(plans) => {
            let jobs: Result<Vec<_>, _> = plans.iter().map(jobs::added).collect();
            scheduler.add_all(jobs?).await?;
            plans.into_iter().for_each(|plan| bench.log.write(Fact::Added(plan.id)));
        }
        Order::Enqueue(plans) => {
            let jobs: Result<Vec<_>, _> = plans.iter().map(jobs::enqueued).collect();
            for handle in scheduler.enqueue_all(jobs?).await? {
                let (run, was_duplicate) = (handle.run_id().to_string(), handle.was_duplicate());
                bench.log.write(Fact::Enqueued { run, was_duplicate });
            }
        }
        Order::PauseAll => scheduler.pause_all().await?,
        Order::ResumeAll => scheduler.resume_all().await?,
        Order::Pause(job) => scheduler.pause(job).await?,
        Order::Resume(job) => scheduler.resume(job).await?,
        Order::RunNow(job) => _ = scheduler.run_now(job).await?.await,
        Order::Request(job) => {
            return Ok(scheduler.run_now(job).await?.run_id().to_string().into());
        }
        Order::Cancel(run) => scheduler.cancel(run.parse()?).await?,
        Order::Release => bench.released.cancel(),
        Order::Open(gate) => bench.gate(&gate).cancel(),
        Order::CountPermits => {
            return Ok(scheduler
                .limits()
                .await?
                .iter()
                .map(|own| (own.name(), own.running()))
                .collect());
        }
        Order::IsReachable => return Ok(scheduler.health().await.is_reachable().into()),
        Order::Describe(job) => {
            let job = scheduler.job(job).await?.context("no such job")?;
            return Ok(serde_json::to_value(Description {
                state: format!("{:?}", job.state()),
                next_time: job.next_time(),
                failed: job.stats().failed(),
                retries: job.stats().retries(),
            })?);
        }
    }
    Ok(Value::Null)
}
