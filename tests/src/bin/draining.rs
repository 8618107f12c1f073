//! Runs one job that ends when a line arrives on standard input.
//!
//! Arguments: `async`, `plain` or `server`; `current` or `multi`; and the shutdown timeout in
//! milliseconds.

use std::time::Duration;

use scheduler_runtime::{Error, Job, JobContext, Scheduler, SchedulerBuilder, Trigger, blocking};
use tokio::runtime::Builder;

async fn waiting(ctx: JobContext) {
    let (sender, line) = tokio::sync::oneshot::channel();
    std::thread::spawn(|| sender.send(std::io::stdin().lines().next()));
    println!("started");
    println!("{}", ctx.cancelled().await);
    _ = line.await;
    println!("finished");
}

fn plain() {
    println!("started");
    std::io::stdin().lines().next();
    println!("finished");
}

/// Stands for a server, whose last request adds a job after the signal.
async fn serve(scheduler: SchedulerBuilder) -> Result<(), Error> {
    let scheduler = scheduler.start().await?;
    let signal = scheduler.shutdown_signal()?;
    println!("serving");
    signal.await;
    scheduler.add(Job::new("last request", || async {})).await?;
    println!("served");
    scheduler.shutdown().await.into_result()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let job = if arguments[0] == "plain" {
        Job::new("work", blocking(plain))
    } else {
        Job::new("work", waiting)
    };
    let mut runtime = if arguments[1] == "multi" {
        Builder::new_multi_thread()
    } else {
        Builder::new_current_thread()
    };
    let scheduler = Scheduler::builder()
        .job(job.trigger(Trigger::fixed_rate(Duration::from_millis(10))))
        .shutdown_timeout(Duration::from_millis(arguments[2].parse()?));
    let runtime = runtime.enable_all().build()?;
    Ok(match arguments[0].as_str() {
        "server" => runtime.block_on(serve(scheduler)),
        _ => runtime.block_on(scheduler.run()),
    }?)
}
