//! Names the library of jobs, and nothing in it.

use scheduler_tests as _;

#[tokio::main]
async fn main() -> Result<(), scheduler_runtime::Error> {
    tracing_subscriber::fmt().with_ansi(false).init();
    scheduler_runtime::Scheduler::run().await
}
