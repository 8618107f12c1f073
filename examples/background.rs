//! Enqueues work as a web service would, and then finds, awaits and cancels it.

use std::time::Duration;

use scheduler_runtime::{
    Data, Error, Job, JobContext, PendingRunFilter, RunId, Scheduler, Trigger, job,
};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Mail {
    user: u64,
    subject: String,
}

#[job(retries = 5, backoff = "200ms", timeout = "30s")]
async fn send(ctx: JobContext, Data(mail): Data<Mail>) -> Result<(), &'static str> {
    if ctx.attempt() == 1 {
        return Err("the mail server is busy");
    }
    println!("sent {:?} to user {}", mail.subject, mail.user);
    Ok(())
}

#[job]
async fn export(ctx: JobContext, Data(customer): Data<String>) {
    tokio::time::sleep(Duration::from_millis(300)).await;
    ctx.set_output(format!("{customer}.csv"));
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    // With `.store(…)` the runs would survive a restart, and any node could take them.
    let scheduler = Scheduler::builder().start().await?;
    let mail = |subject: &str| Job::call(send, Mail { user: 42, subject: subject.to_owned() });

    let run = scheduler.enqueue(mail("Welcome")).await?.await;
    println!("the welcome {} at attempt {}", run.outcome(), run.attempts());

    // With an id, a second click on the button starts no second export.
    let job = Job::call(export, "acme".to_owned()).id("export/acme");
    let handles = scheduler.enqueue_all([job.clone(), job]).await?;
    println!("the second export is a duplicate: {}", handles[1].was_duplicate());

    // A run's id is a ticket that a later request can bring back.
    let ticket = handles[0].run_id().to_string();
    let run = scheduler.wait_for(ticket.parse::<RunId>()?).await?;
    println!("the export left {}", run.output().unwrap_or_default());

    let tomorrow = Trigger::after(Duration::from_secs(86_400));
    let reminder =
        scheduler.enqueue(mail("Still there?").id("reminder/42").trigger(tomorrow)).await?;
    for run in scheduler.pending_runs(PendingRunFilter::new().handler("send")).await? {
        if let Some(cause) = run.waits_for() {
            println!("{} waits for {cause:?}", run.info().job_id());
        }
        scheduler.cancel(run.info().run_id()).await?;
    }
    println!("the reminder was {}", reminder.await.outcome());

    scheduler.shutdown().await;
    Ok(())
}
