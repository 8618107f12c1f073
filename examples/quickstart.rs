//! Four kinds of job. Ctrl-c lets the runs that are going finish.

use std::time::Duration;

use scheduler_runtime::{JobContext, Scheduler, async_task, scheduled};
use tokio::time::sleep;

#[scheduled(cron = "*/5 * * * * *", zone = "Europe/Berlin")]
async fn cron(ctx: JobContext) {
    say(&ctx, "fires every fifth second of the minute");
}

#[scheduled(fixed_rate = "${quickstart.rate:2s}")]
async fn fixed_rate(ctx: JobContext) {
    say(&ctx, "keeps its pace");
}

#[scheduled(fixed_delay = "2s")]
async fn fixed_delay(ctx: JobContext) {
    say(&ctx, "works for 1 s, then rests for 2 s");
    sleep(Duration::from_secs(1)).await;
}

#[async_task]
#[scheduled(fixed_rate = "2s")]
async fn overlapping(ctx: JobContext) {
    let slot = ctx.scheduled_at().format("%T");
    say(&ctx, &format!("starts its {slot} run"));
    sleep(Duration::from_secs(3)).await;
    say(&ctx, &format!("ends its {slot} run"));
}

fn say(ctx: &JobContext, text: &str) {
    println!("{} {:<11} {text}", ctx.now().format("%T%.3f"), ctx.job_id());
}

#[tokio::main]
async fn main() -> Result<(), scheduler_runtime::Error> {
    println!("Press ctrl-c to stop.");
    Scheduler::run().await?;
    println!("Every run has finished.");
    Ok(())
}
