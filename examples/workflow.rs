//! Runs a diamond of steps, one of which fails at first, and prints what happened.

use std::time::Duration;

use scheduler_runtime::{Data, Error, Job, JobContext, Scheduler, Step};
use tokio::time::sleep;

async fn extract(ctx: JobContext, Data(days): Data<u32>) {
    ctx.set_output(Vec::from_iter((1..=days).map(|day| day * 10)));
}

async fn total(ctx: JobContext) -> Result<(), Error> {
    let sales: Vec<u32> = ctx.output_of("extract").await?;
    sleep(Duration::from_millis(200)).await;
    ctx.set_output(sales.iter().sum::<u32>());
    Ok(())
}

async fn best(ctx: JobContext) -> Result<(), Box<dyn std::error::Error>> {
    let sales: Vec<u32> = ctx.output_of("extract").await?;
    if ctx.attempt() == 1 {
        println!("`best` fails, and will be retried");
        return Err("the warehouse is busy".into());
    }
    ctx.set_output(sales.iter().max());
    Ok(())
}

async fn load(ctx: JobContext) -> Result<(), Error> {
    ctx.set_output(format!("loaded {:?}", ctx.inputs::<u32>().await?));
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let steps = [
        Step::new("extract", extract),
        Step::new("total", total).after(["extract"]),
        Step::new("best", best).after(["extract"]).retries(2).backoff(Duration::from_millis(300)),
        Step::new("load", load).after(["total", "best"]),
    ];
    // With a trigger it would run on a schedule, as any job does.
    let scheduler = Scheduler::builder().job(Job::workflow("sales", steps).data(3)).start().await?;

    let ended = scheduler.run_now("sales").await?.await;
    let run = scheduler.workflow_run(ended.info().run_id()).await?.expect("it has just ended");
    println!("{:<8} {:>6} {:>6} {:>8}  {:<10} output", "step", "from", "to", "attempts", "outcome");
    for step in run.steps() {
        let [from, to] = [step.started_at(), step.ended_at()]
            .map(|at| at.map_or(0, |at| (at - run.started_at()).num_milliseconds()));
        let outcome = step.outcome().map(ToString::to_string).unwrap_or_default();
        let (name, attempts, output) =
            (step.name(), step.attempts(), step.output().unwrap_or_default());
        println!("{name:<8} {from:>4}ms {to:>4}ms {attempts:>8}  {outcome:<10} {output}");
    }
    println!("the workflow {} in {:.0?}", ended.outcome(), ended.duration());
    scheduler.shutdown().await;
    Ok(())
}
