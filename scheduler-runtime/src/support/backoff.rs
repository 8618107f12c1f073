use std::time::Duration;

/// Waits that double from `least` to `most`.
pub(crate) struct Backoff {
    next: Duration,
    least: Duration,
    most: Duration,
}

impl Backoff {
    pub fn new(least: Duration, most: Duration) -> Self {
        Self { next: least, least, most }
    }

    /// Gives the longest wait until it is reset.
    #[cfg(feature = "_store")]
    pub fn spent(self) -> Self {
        Self { next: self.most, ..self }
    }

    pub fn next(&mut self) -> Duration {
        let wait = self.next.min(self.most);
        self.next = wait * 2;
        wait
    }

    pub fn reset(&mut self) {
        self.next = self.least;
    }
}
