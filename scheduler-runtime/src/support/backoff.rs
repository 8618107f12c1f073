use std::time::Duration;

/// Delays that double from `least` up to `most`.
///
/// The doubling is exact. `backon` multiplies in `f32`, so its 200 ms is a few nanoseconds over,
/// which Tokio's timer rounds up to 201 ms.
pub(crate) struct Backoff {
    next: Duration,
    least: Duration,
    most: Duration,
}

impl Backoff {
    pub fn new(least: Duration, most: Duration) -> Self {
        Self { next: least, least, most }
    }

    /// Starts at the longest delay, and stays there until it is reset.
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
