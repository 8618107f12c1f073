//! Welcomes two new users, and waits for each to confirm an address. The one who does gets tips a day later, and the
//! other a reminder after three. The program restarts in between, and the runs carry on from a SQLite file.

use std::time::Duration;

use scheduler_runtime::{Data, Error, Job, JobContext, Scheduler, Step, Store, job};

/// Short, so that you can watch.
const DAY: Duration = Duration::from_millis(700);

#[job]
async fn mail(ctx: JobContext, Data(user): Data<String>) {
    println!("mailing {user}: {}", ctx.step().unwrap_or_default());
}

#[job]
async fn decide(ctx: JobContext) -> Result<(), Error> {
    let is_confirmed = ctx.outcome_of("confirmed").await?.is_success();
    ctx.choose([if is_confirmed { "settle" } else { "reminder" }])
}

fn onboarding(user: &str) -> Job {
    let steps = [
        Step::for_handler("welcome", "mail"),
        // Either the signal or the timeout ends this step, so nobody gets both mails.
        Step::signal("confirmed").timeout(3 * DAY).allow_failure().after(["welcome"]),
        Step::for_handler("decide", "decide").after(["confirmed"]),
        Step::sleep("settle", DAY).after(["decide"]),
        Step::for_handler("tips", "mail").after(["settle"]),
        Step::for_handler("reminder", "mail").after(["decide"]),
    ];
    Job::workflow(format!("onboarding/{user}"), steps).data(user)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let url = format!("sqlite:{}/jobs.db", directory.path().display());
    let start = async || Scheduler::builder().store(Store::open(&url).await?).start().await;

    let scheduler = start().await?;
    let runs = scheduler.enqueue_all(["user-1", "user-2"].map(onboarding)).await?;
    // The handler of the confirmation link knows only the user. Its signal is kept if it comes early.
    scheduler.signal_job("onboarding/user-1", "confirmed", ()).await?;
    tokio::time::sleep(DAY / 2).await;

    println!("restarting");
    scheduler.shutdown().await;
    let scheduler = start().await?;
    for run in runs {
        let run = scheduler.wait_for(run.run_id()).await?;
        println!("{} {}", run.info().job_id(), run.outcome());
    }
    scheduler.shutdown().await;
    Ok(())
}
