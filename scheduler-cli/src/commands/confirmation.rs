//! Asking before a change to many runs.

use std::io::{self, IsTerminal};

use clap::Args;

use super::Context;
use crate::exit::{Exit, Failure};

#[derive(Args)]
pub(super) struct Confirmation {
    /// Go ahead without asking, as a script must
    #[arg(long, short)]
    yes: bool,

    /// Say what would be done, and do nothing
    #[arg(long)]
    pub dry_run: bool,
}

impl Confirmation {
    /// Fails unless the user agrees to `action`, such as "retry 3 runs".
    pub async fn obtain(&self, context: &Context, action: &str) -> Result<(), Failure> {
        if self.yes {
            return Ok(());
        } else if context.output.is_json || !io::stdin().is_terminal() {
            return Err(Failure::invalid(format!("this would {action}; add --yes to go ahead")));
        }
        context.output.ask(&format!("This will {action}. Go ahead? [y/N]"));
        // On a thread of its own, so that the store's connections are served meanwhile.
        let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next()).await;
        let answer = answer.ok().flatten().and_then(Result::ok).unwrap_or_default();
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(Failure::new(Exit::Other, "declined", "nothing was done")),
        }
    }
}
