//! Measures the SQLite and PostgreSQL stores, beside graphile-worker, awa and apalis.

mod case;
mod child;
mod cli;
mod database;
mod measure;
mod output;
mod process;
mod proxy;
mod results;
mod runner;

use clap::Parser;

use crate::cli::{Cli, Command};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Cli { command, options } = Cli::parse();
    if let Some(Command::Child { task }) = command {
        return child::run(serde_json::from_str(&task)?).await;
    }
    let results = runner::run(&options).await?;
    output::print(&results, &options);
    anyhow::ensure!(!results.has_failure, "a case failed; see the notes in the tables");
    Ok(())
}
