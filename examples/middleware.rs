//! Two middlewares: one pushes each result to a queue, and one takes an outside lock first.
//!
//! Two schedulers stand for two machines with the same job. The lock is a file, so each slot runs
//! on only one of them. It prints a few results and exits.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use scheduler_runtime::{Job, JobContext, Next, Outcome, Scheduler, Trigger};
use tokio::sync::mpsc;

/// Held for as long as its file exists.
struct Lock(PathBuf);

impl Lock {
    fn take(name: &str) -> std::io::Result<Self> {
        let path = std::env::temp_dir().join(format!("{name}-{}.lock", std::process::id()));
        File::create_new(&path).map(|_| Self(path))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.0);
    }
}

async fn exclusively(ctx: JobContext, next: Next) -> Outcome {
    match Lock::take(ctx.job_id()) {
        Ok(_held) => next.run().await,
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {
            Outcome::vetoed("the lock is taken")
        }
        Err(error) => Outcome::failed(error),
    }
}

async fn export(ctx: JobContext) {
    tokio::time::sleep(Duration::from_millis(300)).await;
    ctx.set_output("12 rows");
}

#[tokio::main]
async fn main() -> Result<(), scheduler_runtime::Error> {
    let (queue, mut results) = mpsc::channel(16);
    for machine in ["east", "west"] {
        let queue = queue.clone();
        let push_result = move |ctx: JobContext, next: Next| {
            let queue = queue.clone();
            async move {
                let outcome = next.run().await;
                let slot = ctx.scheduled_at().format("%T");
                _ = queue
                    .send(format!("{slot} {machine}: {outcome}, output {:?}", ctx.output()))
                    .await;
                outcome
            }
        };
        let job = Job::new("export", export)
            .trigger(Trigger::cron("* * * * * *".parse()?))
            .middleware(exclusively);
        Scheduler::builder().middleware(push_result).job(job).start().await?;
    }
    for _ in 0..4 {
        println!("{}", results.recv().await.unwrap_or_default());
    }
    Ok(())
}
