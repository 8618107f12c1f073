//! Sends the webhooks of several tenants from a SQLite file, so that none of them delays the others.

use std::error::Error;
use std::time::{Duration, Instant};

use scheduler_runtime::sqlx::{self, SqlitePool};
use scheduler_runtime::{Data, Job, JobContext, Limit, Scheduler, State, Store, job};
use serde::{Deserialize, Serialize};

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

#[derive(Serialize, Deserialize)]
struct Hook {
    tenant: String,
    event: String,
}

#[job(limit = "outbound", retries = 5, timeout = "10s")]
async fn deliver(
    ctx: JobContext,
    Data(hook): Data<Hook>,
    State(pool): State<SqlitePool>,
) -> Outcome {
    if let Err(wait) = post(&hook, ctx.attempt()).await {
        println!("{} asks us to come back in {wait:?}", hook.tenant);
        ctx.retry_after(wait);
        return Err("429 Too Many Requests".into());
    }
    // A crash may repeat the request, but the tenant is billed exactly once.
    let mut transaction = pool.begin().await?;
    let bill = sqlx::query("INSERT INTO billed VALUES ($1)").bind(&hook.tenant);
    bill.execute(&mut *transaction).await?;
    ctx.complete_in(&mut transaction).await?;
    transaction.commit().await?;
    println!("{} has {}", hook.tenant, hook.event);
    Ok(())
}

/// Stands for an HTTP request. An error is the answer's `Retry-After`.
async fn post(hook: &Hook, attempt: u32) -> Result<(), Duration> {
    tokio::time::sleep(Duration::from_millis(100)).await;
    if hook.tenant == "initech" && attempt == 1 { Err(Duration::from_millis(500)) } else { Ok(()) }
}

fn hook(tenant: &str, event: impl Into<String>) -> Job {
    Job::call(deliver, Hook { tenant: tenant.into(), event: event.into() })
        .limit_by("tenant", tenant)
}

#[tokio::main]
async fn main() -> Outcome {
    let directory = tempfile::tempdir()?;
    let url = format!("sqlite:{}/hooks.db", directory.path().display());
    let store = Store::open(&url).await?;
    let pool = SqlitePool::connect(&url).await?;
    sqlx::query("CREATE TABLE billed (tenant TEXT)").execute(&pool).await?;
    let scheduler = Scheduler::builder()
        .store(store)
        .state(pool.clone())
        .limit(Limit::new("tenant").concurrency(2))
        .limit(Limit::new("outbound").rate(50, Duration::from_secs(1)))
        .start()
        .await?;

    // One tenant's import comes first, and the others don't wait for it.
    let began = Instant::now();
    let import = (1..=40).map(|order| hook("acme", format!("order {order}")));
    let others = [hook("globex", "an invoice"), hook("initech", "a refund")];
    let mut runs = scheduler.enqueue_all(import.chain(others)).await?;
    // This one passes the rest of its own tenant's.
    runs.push(scheduler.enqueue(hook("acme", "a fraud alert").priority(10)).await?);

    tokio::time::sleep(Duration::from_millis(500)).await;
    for limit in scheduler.limits().await? {
        println!("{}: {} going, {} waiting", limit.name(), limit.running(), limit.waiting());
    }
    println!("each tenant may now have 8 at once");
    scheduler.set_limit(Limit::new("tenant").concurrency(8)).await?;

    futures::future::join_all(runs.into_iter().map(IntoFuture::into_future)).await;
    let billed: i64 = sqlx::query_scalar("SELECT count(*) FROM billed").fetch_one(&pool).await?;
    println!("{billed} webhooks were billed in {:.1?}", began.elapsed());
    scheduler.shutdown().await;
    Ok(())
}
