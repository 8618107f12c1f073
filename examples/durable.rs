//! Jobs that survive restarts, in a SQLite file. Stop it however you like, and start it again.

use std::time::Duration;

use scheduler_runtime::{Data, Error, Job, JobContext, Scheduler, Store, Trigger, job, scheduled};

#[scheduled(fixed_rate = "2s")]
async fn count(ctx: JobContext, Data(earlier): Data<Option<u64>>) -> Result<(), Error> {
    let runs = earlier.unwrap_or(0) + 1;
    println!("this is run {runs}, counting those of earlier processes");
    ctx.save_data(runs)
}

#[job]
async fn remind(Data(process): Data<u32>) {
    println!("here is the reminder that process {process} left");
}

/// Runs in every process, as it would with no store.
#[scheduled(initial_delay = 0, scope = "node")]
async fn leave_reminder(ctx: JobContext, scheduler: Scheduler) -> Result<(), Error> {
    let reminder = Job::for_handler(format!("remind/{}", ctx.run_id()), "remind")
        .data(std::process::id())
        .trigger(Trigger::after(Duration::from_secs(10)));
    scheduler.add(reminder).await?;
    println!("process {} has left a reminder for 10 s from now", std::process::id());
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let file = std::env::temp_dir().join("scheduler-example.db");
    let url = std::env::args().nth(1).unwrap_or(format!("sqlite:{}", file.display()));
    println!("The jobs are in {url}. Press ctrl-c to stop.");
    Scheduler::builder().store(Store::open(url).await?).run().await
}
