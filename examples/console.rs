//! The console, on a shop's worth of pretend jobs, some of which fail. It keeps nothing.
//!
//! ```text
//! cargo run --example console
//! cargo run --example console -- 8080
//! ```
//!
//! `CONSOLE_PORT` sets the port too.

use std::hash::{BuildHasher, RandomState};
use std::process::ExitCode;
use std::time::Duration;

use scheduler_console::Console;
use scheduler_runtime::serde_json::{Value, json};
use scheduler_runtime::{Data, Job, JobContext, Scheduler, Step, Trigger};
use tokio::net::TcpListener;

type Fallible<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn random(below: u64) -> u64 {
    RandomState::new().hash_one(()) % below
}

/// Takes about that long, unless the run is cancelled.
async fn work(ctx: &JobContext, millis: u64) -> Fallible {
    let length = Duration::from_millis(millis * (70 + random(60)) / 100);
    tokio::select! {
        () = tokio::time::sleep(length) => Ok(()),
        cancelled = ctx.cancelled() => Err(cancelled.into()),
    }
}

fn takes(id: &str, millis: u64) -> Job {
    Job::new(id, move |ctx: JobContext| async move { work(&ctx, millis).await })
}

fn step(name: &str, millis: u64) -> Step {
    Step::new(name, move |ctx: JobContext| async move { work(&ctx, millis).await })
}

fn every(seconds: u64) -> Trigger {
    Trigger::fixed_rate(Duration::from_secs(seconds))
}

fn cron(expression: &str, zone: &str) -> Fallible<Trigger> {
    Ok(Trigger::cron(expression.parse()?).zone(zone.parse()?))
}

async fn send_report(ctx: JobContext, Data(data): Data<Value>) -> Fallible {
    work(&ctx, 900).await?;
    ctx.set_output(json!({ "report": data["report"], "rows": 200 + random(800) }));
    Ok(())
}

async fn purge_cache(ctx: JobContext) -> Fallible {
    work(&ctx, 250).await
}

async fn deliver_webhooks(ctx: JobContext) -> Fallible {
    work(&ctx, 600).await?;
    match random(5) {
        0 => Err("POST https://hooks.example.com/orders: 503 Service Unavailable".into()),
        1 => Err("POST https://hooks.example.com/orders: connection reset by peer".into()),
        _ => Ok(()),
    }
}

async fn export_ledger(ctx: JobContext) -> Fallible {
    work(&ctx, 1500).await?;
    Err("upload to sftp://bank.example.com/inbox failed: permission denied (publickey)".into())
}

async fn extract(ctx: JobContext) -> Fallible {
    work(&ctx, 1500).await?;
    ctx.set_output(json!({ "rows": 4000 + random(2000) }));
    Ok(())
}

async fn validate(ctx: JobContext) -> Fallible {
    work(&ctx, 1000).await?;
    Ok(ctx.choose([if random(4) == 0 { "full-rebuild" } else { "merge-changes" }])?)
}

async fn publish(ctx: JobContext) -> Fallible {
    work(&ctx, 1500).await?;
    match random(3) {
        0 => Err("could not lock the table \"daily_sales\": deadlock detected".into()),
        _ => Ok(()),
    }
}

fn warehouse() -> Job {
    let steps = [
        Step::new("extract-orders", extract),
        Step::new("extract-refunds", extract),
        Step::new("validate", validate).after(["extract-orders", "extract-refunds"]),
        step("merge-changes", 2000).after(["validate"]),
        step("full-rebuild", 4000).after(["validate"]),
        Step::new("publish", publish).after(["merge-changes", "full-rebuild"]),
        step("refresh-charts", 1200).after(["publish"]),
        step("notify", 300).after(["publish"]).allow_failure(),
    ];
    Job::workflow("load-warehouse", steps).group("reports").trigger(every(20))
}

async fn start() -> Fallible<Scheduler> {
    let office_hours =
        every(900).window("08:00-18:00".parse()?).days("MON-FRI".parse()?).zone("UTC".parse()?);
    let declared = [
        takes("charge-renewals", 2500)
            .group("billing")
            .trigger(cron("0 2 * * *", "Europe/Berlin")?),
        takes("fetch-exchange-rates", 400).group("billing").trigger(office_hours),
        Job::new("export-ledger", export_ledger).group("billing").trigger(every(25)),
        takes("send-reminders", 800).group("billing").trigger(cron("0 9 * * *", "Asia/Tokyo")?),
        Job::new("deliver-webhooks", deliver_webhooks)
            .group("shop")
            .trigger(every(6))
            .retries(1)
            .backoff(Duration::from_millis(500)),
        takes("sync-inventory", 1800).group("shop").trigger(every(10)),
        takes("expire-carts", 300).group("shop").trigger(cron("*/15 * * * * *", "UTC")?),
        takes("rebuild-search-index", 22_000)
            .group("upkeep")
            .trigger(Trigger::fixed_delay(Duration::from_secs(12)))
            .timeout(Duration::from_secs(60)),
        warehouse(),
    ];
    let builder = Scheduler::builder()
        .keep_history()
        .handler("send-report", send_report)
        .handler("purge-cache", purge_cache);
    let scheduler =
        declared.into_iter().fold(builder, |builder, job| builder.job(job)).start().await?;

    // Jobs that are added for a named handler are those that the page can edit.
    let report = |name: &str| {
        Job::for_handler(format!("report/{name}"), "send-report")
            .group("reports")
            .data(json!({ "report": name, "to": "sales@example.com" }))
    };
    let dynamic = [
        report("weekly-sales").trigger(cron("30 8 * * MON", "America/New_York")?).retries(3),
        report("low-stock").trigger(cron("* * * * *", "Europe/London")?),
        Job::for_handler("purge-cdn", "purge-cache").group("upkeep").trigger(every(12)),
    ];
    scheduler.add_all(dynamic).await?;
    scheduler.pause("send-reminders").await?;
    for id in ["charge-renewals", "report/weekly-sales"] {
        scheduler.run_now(id).await?;
    }
    Ok(scheduler)
}

async fn serve() -> Fallible {
    let mut address = Console::DEFAULT_ADDRESS;
    if let Some(port) = std::env::args().nth(1).or_else(|| std::env::var("CONSOLE_PORT").ok()) {
        address.set_port(port.parse().map_err(|_| format!("{port:?} is not a port"))?);
    }
    let listener = TcpListener::bind(address).await.map_err(|error| {
        format!(
            "can't listen on {address}: {error}\nTry another port: cargo run --example console -- 0"
        )
    })?;
    let scheduler = start().await?;
    println!("The console is at http://{}", listener.local_addr()?);
    println!("Press ctrl-c to stop.");

    // Only this machine can reach it, and the jobs do nothing. Yours want `Console::with_token`.
    let console = Console::guarded_by_app(scheduler.clone());
    tokio::select! {
        result = console.serve_on(listener) => result?,
        result = tokio::signal::ctrl_c() => result?,
    }
    scheduler.shutdown().await;
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    serve()
        .await
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
