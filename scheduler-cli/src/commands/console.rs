//! `console`: the web page, on a scheduler that runs nothing.

use std::io;
use std::net::SocketAddr;

use clap::Args;
use scheduler_console::Console;
use scheduler_runtime::Zone;
use serde_json::json;
use tokio::net::TcpListener;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

use super::{Context, Ending};
use crate::exit::{Exit, Failure};
use crate::text::Text;

/// No option takes the token, since other users of the machine can see arguments.
const TOKEN_VARIABLE: &str = "SCHEDULER_CONSOLE_TOKEN";

#[derive(Args)]
#[command(
    after_help = "The token is SCHEDULER_CONSOLE_TOKEN, or else a random one that is printed.

A trigger that names no zone gets that of the nodes, or --zone while no node is on record. Each \
change is logged to standard error."
)]
pub struct Options {
    /// The IP address and port to serve plain HTTP on
    #[arg(long, value_name = "ADDRESS", default_value_t = Console::DEFAULT_ADDRESS)]
    listen: SocketAddr,

    /// Refuse every change
    #[arg(long)]
    read_only: bool,

    /// A URL at which browsers reach the console through a proxy; it can be repeated
    #[arg(long, value_name = "URL")]
    public_url: Vec<String>,
}

pub(super) async fn serve(context: Context, options: Options) -> Ending {
    let Context { scheduler, output, zone, .. } = context;
    let (token, fragment) = match std::env::var_os(TOKEN_VARIABLE) {
        Some(token) => (token.to_string_lossy().into_owned(), String::new()),
        None => random_token().map(|token| (token.clone(), format!("#token={token}")))?,
    };
    let console = Console::with_token(scheduler.clone(), token)
        .map_err(|error| Failure::invalid(format!("{TOKEN_VARIABLE}: {error}")))?;
    let console = (options.public_url.iter().try_fold(console, Console::public_url))
        .map_err(|error| Failure::invalid(format!("--public-url: {error}")))?;

    let node_zone = scheduler.node_zone().await?;
    // UTC is the option's default, so it says nothing of what is wanted.
    if let Some(theirs) = node_zone.filter(|theirs| ![*theirs, Zone::UTC].contains(&zone)) {
        output.warn(format_args!(
            "the nodes' zone is {theirs}, so a trigger that names none gets that and not {zone}"
        ));
    }
    let console = console.__fallback_zone(node_zone.unwrap_or(zone));
    log_changes();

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

fn log_changes() {
    let changes = Targets::new().with_target("scheduler_console::api", LevelFilter::INFO);
    let lines = fmt::layer().with_writer(io::stderr).with_ansi(false).with_target(false);
    // Reporting that standard error is closed would panic.
    let lines = lines.log_internal_errors(false);
    // This fails only if there is a subscriber already, which then gets the changes.
    _ = tracing_subscriber::registry().with(lines.with_filter(changes)).try_init();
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
