//! The job that every engine runs.

use std::hint::black_box;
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

    /// For engines that call plain functions.
    pub fn call(self, slot: Micros) {
        self.run(slot).now_or_never().expect("the body doesn't suspend");
    }
}
