//! Ctrl-c, and SIGTERM where there is one.

use std::convert::Infallible;
use std::io;
use std::time::{Duration, Instant};

use crate::engine::Engine;

/// `timeout` and some launchers deliver each signal twice. An echo this close isn't a second signal.
const ECHO: Duration = Duration::from_millis(500);

#[cfg(unix)]
pub(crate) struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(windows)]
pub(crate) struct Signals([tokio::signal::windows::CtrlC; 1]);

impl Signals {
    #[cfg(unix)]
    pub fn install() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    #[cfg(windows)]
    pub fn install() -> io::Result<Self> {
        Ok(Self([tokio::signal::windows::ctrl_c()?]))
    }

    async fn next(&mut self) {
        futures::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }

    /// Begins shutdown at the first signal, and ends it at the second.
    pub async fn relay_to(mut self, engine: &Engine) -> Infallible {
        self.next().await;
        let first = Instant::now();
        tracing::info!("shutting down once running work has ended; signal again to stop at once");
        engine.shutdown.begin();
        self.next().await;
        while first.elapsed() <= ECHO {
            self.next().await;
        }
        engine.shutdown.hurry();
        std::future::pending().await
    }
}
