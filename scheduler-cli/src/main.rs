//! The `scheduler` program: explains cron expressions, and shows and steers the jobs in a store.

mod arguments;
mod commands;
mod exit;
mod output;
mod store;
mod text;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

use crate::arguments::Arguments;
use crate::exit::{Exit, Failure};
use crate::output::Output;
use crate::text::Text;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().collect();
    // Arguments that can't be parsed are refused in JSON too.
    let is_json = words.iter().take_while(|word| *word != "--").any(|word| word == "--json");
    let output = Output { is_json };
    let exit = run(words, output).await.unwrap_or_else(|failure| output.fail(&failure));
    ExitCode::from(exit as u8)
}

async fn run(words: Vec<OsString>, output: Output) -> Result<Exit, Failure> {
    store::refuse_stray_url(&words)?;
    match Arguments::try_parse_from(words) {
        Ok(arguments) => commands::run(arguments, output).await,
        Err(error) if error.use_stderr() => Err(error.into()),
        Err(help) => output.print(&Text::of_lines(&help.to_string())).map(|()| Exit::Done),
    }
}
