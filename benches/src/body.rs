//! The job that every engine runs.

use std::hint::black_box;
use std::io;
use std::time::Duration;

use futures::FutureExt;

use crate::clock::Micros;
use crate::tally;

#[derive(Clone, Copy)]
pub enum Action {
    Finish,
    /// Records after it resumes, so that an engine gains nothing by putting off the second half.
    Suspend,
    /// Records nothing: the figures are those of the other jobs.
    Block,
}

/// What a job's closure captures.
#[derive(Clone, Copy)]
pub struct Body {
    pub index: u32,
    pub action: Action,
}

impl Body {
    pub async fn run(self, slot: Micros) {
        black_box(self.index);
        match self.action {
            Action::Finish => {}
            Action::Suspend => tokio::task::yield_now().await,
            Action::Block => return std::thread::sleep(Duration::from_millis(200)),
        }
        tally::note_firing(slot);
    }

    /// One attempt of a job with settings. It fails, and records nothing, if an engine hands it
    /// another job's data.
    pub async fn attempt(self, slot: Micros, data: u64) -> io::Result<()> {
        if black_box(data) != self.data() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        self.run(slot).await;
        Ok(())
    }

    pub fn data(self) -> u64 {
        self.index.into()
    }

    /// For engines that call plain functions.
    pub fn call(self, slot: Micros) {
        self.run(slot).now_or_never().expect("the body doesn't suspend");
    }
}
