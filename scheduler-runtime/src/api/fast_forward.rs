//! Skipping the time between runs, for a test whose handlers can't work under a paused Tokio.

use std::time::Duration;

use scheduler_core::internal::{check_span, to_micros};

use super::scheduler::Scheduler;
use crate::model::error::Error;

/// How often to yield to the runs before sleeping, which takes a millisecond at least.
const SPINS: u32 = 16;

impl Scheduler {
    /// Moves its [simulated clock](crate::Clock) on by `length`, stopping at each slot until the
    /// runs have ended. Tokio's clock isn't paused for this, so handlers can use a real database.
    ///
    /// ```
    /// use scheduler_runtime::{Clock, Job, Scheduler, Trigger};
    /// use std::time::Duration;
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let clock = Clock::simulated("2027-01-01T00:00:00Z".parse()?);
    /// let daily = Job::new("daily", || async {}).trigger(Trigger::cron("0 9 * * *".parse()?));
    /// let scheduler = Scheduler::builder().clock(clock).job(daily).start().await?;
    ///
    /// scheduler.fast_forward(Duration::from_secs(7 * 86_400)).await?;
    /// assert_eq!(scheduler.job("daily").await?.unwrap().stats().succeeded(), 7);
    /// # Ok(()) }
    /// ```
    ///
    /// A run takes real time, with its sleeps, timeouts and waits to retry, and the clock ticks on
    /// meanwhile. One that never ends keeps this from returning. It waits for this scheduler's runs
    /// alone, so another that shares the clock may find that it has missed its slots.
    ///
    /// # Errors
    ///
    /// If the clock is the system's, `length` is over 100 years, or shutdown begins.
    pub async fn fast_forward(&self, length: Duration) -> Result<(), Error> {
        let (engine, clock) = (&self.engine, &self.engine.clock);
        if !clock.is_simulated() {
            return Err(Error::invalid("only a simulated clock can be moved; see `Clock`"));
        }
        check_span("length", length).map_err(Error::invalid)?;
        let (end, mut spins) = (clock.read().steady + to_micros(length), 0);
        loop {
            engine.check_open()?;
            let now = clock.read();
            let left = end - now.steady;
            // A run can end during one pass, after giving work to a job that the pass has left behind.
            let next = engine.next_work(now)?.into_iter().chain(engine.next_work(now)?).min();
            match next.map(|at| at - now.wall).filter(|wait| *wait <= left) {
                None => {
                    clock.skip(left.max(0));
                    return Ok(());
                }
                Some(wait @ 1..) => {
                    clock.skip(wait);
                    spins = 0;
                }
                Some(_) if spins < SPINS => {
                    spins += 1;
                    tokio::task::yield_now().await;
                }
                Some(_) => tokio::time::sleep(Duration::from_millis(1)).await,
            }
        }
    }
}
