//! Everything that the program prints. Answers go to standard output, and remarks to standard error.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;

use crate::exit::{Exit, Failure};
use crate::text::Text;

#[derive(Clone, Copy)]
pub struct Output {
    pub is_json: bool,
}

impl Output {
    /// Prints a command's answer in the form that was asked for.
    pub fn answer<T: Serialize>(
        self,
        view: &T,
        as_text: impl FnOnce(&T) -> Text,
    ) -> Result<(), Failure> {
        if self.is_json { write_json(view) } else { self.print(&as_text(view)) }
    }

    pub fn print(self, text: &Text) -> Result<(), Failure> {
        write(text.as_bytes())
    }

    /// Says something that isn't part of the answer, unless a script is reading.
    pub fn remark(self, line: impl Display) {
        if !self.is_json {
            write_aside(&Text::of(line));
        }
    }

    pub fn warn(self, line: impl Display) {
        write_aside(&Text::of(format_args!("warning: {line}")));
    }

    pub fn fail(self, failure: &Failure) -> Exit {
        if !self.is_json || write_json(&json!({ "error": failure.error })).is_err() {
            let mut text = Text::of(format_args!("error: {}", failure.error.message));
            text.paragraph(Text::of_lines(&failure.detail));
            write_aside(&text);
        }
        failure.exit
    }
}

fn write_json(view: &impl Serialize) -> Result<(), Failure> {
    write((serde_json::to_string_pretty(view).map_err(Failure::system)? + "\n").as_bytes())
}

/// A reader that leaves early, as `head` does, has had all that it wants.
pub fn write(bytes: &[u8]) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::system(format!("the output can't be written: {error}")))
        }
        _ => Ok(()),
    }
}

/// If this fails, there is nowhere left to say so.
fn write_aside(text: &Text) {
    _ = io::stderr().write_all(text.as_bytes());
}
