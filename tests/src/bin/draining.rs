//! Runs one job that ends when a line arrives on standard input.
//!
//! Arguments: `async` or `plain`, `current` or `multi`, and the shutdown timeout in milliseconds.

use std::time::Duration;

use scheduler_runtime::{Job, JobContext, Scheduler, Trigger, blocking};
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
    Ok(runtime.enable_all().build()?.block_on(scheduler.run())?)
}
