//! An application's job, and its own tests in virtual time: `cargo test --example virtual_time`.
//!
//! The tests need Tokio's `test-util` feature.

use std::sync::{Arc, Mutex};

use scheduler_runtime::chrono::{DateTime, Utc};
use scheduler_runtime::{JobContext, Scheduler, State, scheduled};

#[derive(Clone, Default)]
struct Outbox(Arc<Mutex<Vec<DateTime<Utc>>>>);

#[scheduled(cron = "0 30 2 * * *", zone = "Europe/Berlin")]
async fn report(ctx: JobContext, State(outbox): State<Outbox>) {
    outbox.0.lock().unwrap().push(ctx.scheduled_at());
}

#[tokio::main]
async fn main() -> Result<(), scheduler_runtime::Error> {
    println!("The report runs at 02:30 in Berlin. `cargo test --example virtual_time` is quicker.");
    Scheduler::builder().state(Outbox::default()).run().await
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use scheduler_runtime::Clock;
    use scheduler_runtime::chrono::TimeDelta;

    use super::*;

    async fn start(now: &str) -> (Clock, Outbox) {
        let (clock, outbox) = (Clock::simulated(now.parse().unwrap()), Outbox::default());
        Scheduler::builder().clock(clock.clone()).state(outbox.clone()).start().await.unwrap();
        (clock, outbox)
    }

    #[tokio::test(start_paused = true)]
    async fn a_report_goes_out_every_night_of_the_year() {
        let (_, outbox) = start("2027-01-01T00:00:00Z").await;

        tokio::time::sleep(Duration::from_secs(365 * 86_400)).await;

        let sent = outbox.0.lock().unwrap();
        assert_eq!(sent.len(), 365);
        // The clocks go forward that night, and there is no 02:30.
        assert!(sent.contains(&"2027-03-28T03:00:00+02:00".parse().unwrap()));
    }

    #[tokio::test(start_paused = true)]
    async fn after_a_week_asleep_one_report_goes_out() {
        let (clock, outbox) = start("2027-01-01T12:00:00Z").await;

        clock.step(TimeDelta::weeks(1));
        tokio::time::sleep(Duration::from_secs(1)).await;

        let last_night: DateTime<Utc> = "2027-01-08T02:30:00+01:00".parse().unwrap();
        assert_eq!(*outbox.0.lock().unwrap(), [last_night]);
    }
}
