use std::io::Write;
use std::sync::Arc;

use scheduler_runtime::chrono::Utc;
use scheduler_runtime::serde_json;
use scheduler_store_tests::protocol::{Entry, Fact};

#[derive(Clone)]
pub struct Log(Arc<str>);

impl Log {
    pub fn new(label: &str) -> Self {
        Self(label.into())
    }

    /// One short write to a pipe, so that kill -9 leaves all of the line or none.
    pub fn write(&self, fact: Fact) {
        let entry = Entry { node: self.0.to_string(), at: Utc::now(), fact };
        let line = serde_json::to_string(&entry).unwrap() + "\n";
        std::io::stdout().write_all(line.as_bytes()).unwrap();
    }
}
