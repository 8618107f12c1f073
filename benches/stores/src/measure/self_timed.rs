//! A node that takes its own figures.

use anyhow::Result;

use crate::child::Task;
use crate::database::Database;
use crate::process::Process;
use crate::results::Report;

pub async fn measure(task: Task, database: &Database) -> Result<Report> {
    let mut node = Process::own(task, &database.url)?;
    node.hear::<()>().await?;
    database.settle().await?;
    node.signal().await?;
    let figures = node.hear().await?;
    node.wait().await?;
    Ok(Report { figures, note: None })
}
