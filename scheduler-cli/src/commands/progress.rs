//! The line that shows an awaited run's progress on a terminal.

use std::convert::Infallible;
use std::io::{self, IsTerminal};
use std::time::Duration;

use scheduler_runtime::RunId;

use super::Context;
use crate::output::StatusLine;
use crate::text::progress::with_bar;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Keeps the line up to date, and wipes it when dropped. A file or a script gets nothing.
pub(super) async fn show(context: &Context, run: RunId) -> Infallible {
    if context.output.is_json || !io::stderr().is_terminal() {
        return std::future::pending().await;
    }
    let mut line = StatusLine::default();
    loop {
        // Whether the store can be used is for the wait itself to say.
        let found = context.scheduler.describe_run(run).await.ok().flatten();
        if let Some(progress) = found.and_then(|run| run.progress()) {
            let attempt = match progress.attempt() {
                1 => String::new(),
                number => format!(", attempt {number}"),
            };
            line.set(&(with_bar(&progress.into()) + &attempt));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
