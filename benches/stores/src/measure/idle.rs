//! The queries of a node that has nothing to do.

use std::time::Duration;

use anyhow::{Result, ensure};
use bench_protocol::Start;
use tokio::time::sleep;

use crate::case::Case;
use crate::child::{Schedule, Task};
use crate::cli::Options;
use crate::database::Database;
use crate::process::Process;
use crate::proxy::Proxy;
use crate::results::{Measure, Report};

pub async fn measure(case: Case, database: &Database, options: &Options) -> Result<Report> {
    let task = Task::Fill { jobs: case.size, schedule: Schedule::NextMonth, waiting: 0 };
    super::fill(Process::own(task, &database.url)?, database).await?;
    let proxy = Proxy::counting(&database.url).await?;
    let mut node = Process::own(Task::Node { history: true }, &proxy.url)?;
    node.hear::<()>().await?;

    sleep(Duration::from_secs(options.warm_up.into())).await;
    let (before, seconds) = (proxy.queries(), options.seconds.unwrap_or(30));
    ensure!(before > 0, "the node's queries don't pass through the proxy");
    sleep(Duration::from_secs(seconds.into())).await;
    let rate = (proxy.queries() - before) as f64 / f64::from(seconds);

    // A node that had died would be quiet too.
    node.signal().await?;
    ensure!(node.hear::<Vec<Start>>().await?.is_empty(), "a job ran a month early");
    node.wait().await?;
    Ok(Report { figures: vec![(Measure::QueriesPerSecond, rate)], note: None })
}
