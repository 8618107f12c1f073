//! Depends on the library of jobs, but never names it.

#[tokio::main]
async fn main() -> Result<(), scheduler_runtime::Error> {
    tracing_subscriber::fmt().with_ansi(false).init();
    scheduler_runtime::Scheduler::run().await
}
