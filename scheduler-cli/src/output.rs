//! Everything that the program prints. Answers go to standard output, and remarks to standard error.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;

use crate::exit::{Exit, Failure};
use crate::text::{Text, harmless};

#[derive(Clone, Copy)]
pub struct Output {
    pub is_json: bool,
}

/// A line of a terminal that is written over, and wiped when dropped.
#[derive(Default)]
pub struct StatusLine {
    width: usize,
}

impl StatusLine {
    pub fn set(&mut self, text: &str) {
        let text = harmless(text);
        self.width = self.width.max(text.len());
        _ = write!(io::stderr(), "\r{text:<0$}", self.width);
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        if self.width > 0 {
            _ = write!(io::stderr(), "\r{}\r", " ".repeat(self.width));
        }
    }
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

    /// Leaves the cursor after the question.
    pub fn ask(self, question: &str) {
        _ = write!(io::stderr(), "{} ", harmless(question));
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
    write_part(bytes).map(drop)
}

/// Returns whether the reader is still there for more.
pub fn write_part(bytes: &[u8]) -> Result<bool, Failure> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::system(format!("the output can't be written: {error}")))
        }
        result => Ok(result.is_ok()),
    }
}

/// If this fails, there is nowhere left to say so.
fn write_aside(text: &Text) {
    _ = io::stderr().write_all(text.as_bytes());
}
