//! Nodes that share their jobs through PostgreSQL. Start it in several terminals, and kill one in
//! the middle of an export.
//!
//! ```sh
//! DATABASE_URL=postgres://user:password@localhost/app cargo run --example cluster
//! ```

use std::time::Duration;

use scheduler_runtime::{Cancelled, Error, JobContext, Scheduler, Store, scheduled};

#[scheduled(cron = "*/2 * * * * *")]
async fn tick(ctx: JobContext) {
    println!("tick {} runs here, and on no other node", ctx.scheduled_at().format("%T"));
}

/// A run that is cut off starts again on another node, with the same id and a higher fence.
#[scheduled(fixed_delay = "3s")]
async fn export(ctx: JobContext) -> Result<(), Cancelled> {
    println!("export {} starts under fence {}", ctx.run_id(), ctx.fence());
    tokio::select! {
        () = tokio::time::sleep(Duration::from_secs(6)) => println!("export {} is done", ctx.run_id()),
        why = ctx.cancelled() => return Err(why),
    }
    Ok(())
}

#[scheduled(fixed_rate = "10s", scope = "node")]
async fn roll_call(scheduler: Scheduler) -> Result<(), Error> {
    let nodes = scheduler.nodes().await?;
    let names: Vec<_> = nodes.iter().map(|node| node.name()).collect();
    println!("the nodes are {names:?}, and {:?} behind", scheduler.health().await.lag());
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::var("DATABASE_URL").map_err(|_| "set DATABASE_URL to a PostgreSQL URL")?;
    // A short lease, so that you needn't wait 30 s to see a run recovered.
    let store = Store::open(url).await?.namespace("cluster-example").lease(Duration::from_secs(3));
    Ok(Scheduler::builder().store(store).run().await?)
}
