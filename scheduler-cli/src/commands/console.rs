//! `console`: the web page, on a scheduler that runs nothing.

use std::io;
use std::net::SocketAddr;

use clap::Args;
use scheduler_console::Console;
use serde_json::json;
use tokio::net::TcpListener;

use super::{Context, Ending};
use crate::exit::{Exit, Failure};
use crate::text::Text;

/// No option takes the token, since other users of the machine can see arguments.
const TOKEN_VARIABLE: &str = "SCHEDULER_CONSOLE_TOKEN";

#[derive(Args)]
#[command(
    after_help = "The token is SCHEDULER_CONSOLE_TOKEN, or else a random one that is printed."
)]
pub struct Options {
    /// The IP address and port to serve plain HTTP on
    #[arg(long, value_name = "ADDRESS", default_value_t = Console::DEFAULT_ADDRESS)]
    listen: SocketAddr,

    /// Refuse every change
    #[arg(long)]
    read_only: bool,
}

pub(super) async fn serve(Context { scheduler, output, .. }: Context, options: Options) -> Ending {
    let (token, fragment) = match std::env::var_os(TOKEN_VARIABLE) {
        Some(token) => (token.to_string_lossy().into_owned(), String::new()),
        None => random_token().map(|token| (token.clone(), format!("#token={token}")))?,
    };
    let console = Console::with_token(scheduler, token)
        .map_err(|error| Failure::invalid(format!("{TOKEN_VARIABLE}: {error}")))?;

    let refuse = |error| Failure::system(format!("can't listen on {}: {error}", options.listen));
    let listener = TcpListener::bind(options.listen).await.map_err(refuse)?;
    let address = listener.local_addr().map_err(refuse)?;
    // Before the address is printed, since whoever reads it may signal at once.
    let signal = stop_signal().map_err(Failure::system)?;
    if !address.ip().is_loopback() {
        output.warn(
            "this is plain HTTP beyond loopback; put TLS in front, or the token can be overheard",
        );
    }
    let url = format!("http://{address}/{fragment}");
    output.answer(&json!({ "url": url }), |_| Text::of(format_args!("The console is at {url}")))?;

    tokio::select! {
        result = console.read_only(options.read_only).serve_on(listener) => result.map_err(Failure::system)?,
        () = signal => {}
    }
    Ok(Exit::Done)
}

fn random_token() -> Result<String, Failure> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|error| Failure::system(format!("can't draw a token: {error}")))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(windows)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { _ = interrupt.recv().await })
}
