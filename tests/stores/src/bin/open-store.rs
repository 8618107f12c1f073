//! Opens the store at a URL, which upgrades it, so that a test can kill a process while it does.

use anyhow::Context;
use scheduler_runtime::Store;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    _ = Store::open(std::env::args().nth(1).context("no URL is given")?).await?;
    Ok(())
}
