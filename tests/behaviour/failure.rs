use std::pin::Pin;
use std::task::{Context, Poll};

use anyhow::{Context as _, anyhow, bail};
use scheduler_runtime::{Event, Job, JobContext, Outcome};
use tokio::time::sleep;

use crate::rig::*;

fn texts(outcomes: Vec<Outcome>) -> Vec<String> {
    outcomes.iter().map(Outcome::to_string).collect()
}

#[apply(everywhere)]
async fn a_panic_in_a_job_and_one_in_a_listener_stop_nothing() {
    let rig = Rig::new().await;
    let mut events = rig.events();
    let listener = tokio::spawn(async move { panic!("heard {:?}", events.recv().await) });
    let job = rig.doing("a", |_, earlier| async move {
        assert!(earlier > 0, "first run");
        Ok(())
    });
    rig.put(job.trigger(rate(2.0))).await;
    rig.put(rig.quick("b").trigger(rate(2.0))).await;
    rig.until(3.0).await;
    assert!(listener.await.unwrap_err().is_panic());
    assert_eq!([rig.starts("a"), rig.starts("b")], [[0.0, 2.0]; 2]);
    assert_eq!(
        texts(rig.outcomes()),
        ["panicked: first run", "succeeded", "succeeded", "succeeded"]
    );
}

/// Ready at once or never, and panics when dropped.
struct Bomb(bool);

impl Future for Bomb {
    type Output = ();

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
        if self.0 { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Drop for Bomb {
    fn drop(&mut self) {
        panic!("dropping");
    }
}

#[apply(everywhere)]
async fn building_polling_and_dropping_the_future_can_each_panic() {
    let rig = Rig::new().await;
    let cases = [
        (Job::new("a", || -> std::future::Ready<()> { panic!("building") }), "building"),
        (Job::new("a", || async { panic!() }), "explicit panic"),
        (
            Job::new("a", || async {
                sleep(secs(1.0)).await;
                panic!("polling {}", "later")
            }),
            "polling later",
        ),
        (Job::new("a", || Bomb(true)), "dropping"),
        (Job::new("a", || Bomb(false)).timeout(secs(1.0)), "dropping"),
        (
            Job::new("a", || async { std::panic::panic_any(Bomb(true)) }),
            "the panic carried no message",
        ),
    ];
    for (job, message) in cases {
        rig.replace(job).await.unwrap();
        for _ in 0..2 {
            assert_eq!(
                rig.run_now("a").await.unwrap().await.outcome().to_string(),
                format!("panicked: {message}")
            );
        }
    }
}

#[apply(everywhere)]
async fn any_printable_error_is_reported_with_its_causes() {
    let rig = Rig::new().await;
    let cases = [
        (
            Job::new("a", || async { Err(anyhow!("disk full")).context("saving") }),
            "saving: disk full".to_owned(),
        ),
        (
            Job::new("a", || async { Err::<(), Box<dyn std::error::Error>>("not Send".into()) }),
            "not Send".to_owned(),
        ),
        (Job::new("a", || async { Err(404) }), "404".to_owned()),
        (Job::new("a", || async { Err("€".repeat(10_000)) }), "€".repeat(16 * 1024 / 3)),
    ];
    for (job, message) in cases {
        rig.replace(job).await.unwrap();
        let run = rig.run_now("a").await.unwrap().await;
        assert!(
            matches!(run.outcome(), Outcome::Failed(failure) if failure.message() == message),
            "{run:?}"
        );
    }
}

#[apply(everywhere)]
async fn a_delay_goes_on_after_a_failure() {
    let rig = Rig::new().await;
    rig.put(
        rig.doing(
            "a",
            |_, earlier| async move { if earlier == 0 { bail!("no") } else { panic!() } },
        )
        .trigger(delay(2.0)),
    )
    .await;
    rig.until(5.0).await;
    assert_eq!(rig.starts("a"), [0.0, 2.0, 4.0]);
}

#[apply(everywhere)]
async fn retries_back_off_exponentially_and_keep_the_runs_id() {
    let rig = Rig::new().await;
    let job = Job::new("a", |ctx: JobContext| async move {
        Err(format!("{} {}", ctx.run_id(), ctx.attempt()))
    });
    rig.put(job.retries(4).backoff(secs(10.0)).max_backoff(secs(50.0))).await;
    let run = rig.run_now("a").await.unwrap().await;
    let id = run.info().run_id();
    assert_eq!((run.attempts(), run.outcome().error()), (5, Some(format!("{id} 5").as_str())));

    let mut delays = Vec::new();
    for event in rig.drain() {
        if let Event::Retrying { run, attempt, outcome, delay, .. } = event {
            assert_eq!((run.run_id(), attempt as usize), (id, delays.len() + 1));
            assert_eq!(outcome.error().unwrap(), format!("{id} {attempt}"));
            delays.push(delay);
        }
    }
    assert_eq!(run.duration(), delays.iter().sum());
    let stretches: Vec<_> = delays
        .iter()
        .zip([10.0, 20.0, 40.0, 50.0])
        .map(|(delay, base)| delay.as_secs_f64() / base)
        .collect();
    assert!(stretches.iter().all(|stretch| (1.0..=1.25).contains(stretch)), "{stretches:?}");
    assert!(stretches.windows(2).any(|pair| pair[0] != pair[1]));
    let stats = rig.info("a").await.stats().clone();
    assert_eq!((stats.runs(), stats.failed(), stats.retries()), (1, 1, 4));
}

#[apply(everywhere)]
async fn errors_panics_and_timeouts_are_all_retried_until_one_attempt_succeeds() {
    let rig = Rig::new().await;
    let job = rig.doing("a", |ctx, earlier| async move {
        match earlier {
            0 => bail!("no"),
            1 => panic!(),
            2 => Err(ctx.cancelled().await.into()),
            _ => {
                assert!(!ctx.is_cancelled());
                Ok(())
            }
        }
    });
    rig.put(job.retries(9).backoff(secs(0.0)).timeout(secs(2.0))).await;
    let run = rig.run_now("a").await.unwrap().await;
    assert_eq!((run.outcome(), run.attempts()), (&Outcome::Succeeded, 4));
    assert_eq!(rig.starts("a"), [0.0, 0.0, 0.0, 2.0]);
}

#[apply(everywhere)]
async fn a_run_between_attempts_still_counts_for_overlap() {
    let rig = Rig::new().await;
    let job = rig.doing("a", |ctx, _| async move {
        anyhow::ensure!(ctx.attempt() > 1);
        Ok(())
    });
    rig.put(job.trigger(cron("*/5 * * * * *")).retries(1).backoff(secs(6.0))).await;
    rig.until(16.0).await;
    assert_eq!(rig.slots("a"), [5.0, 5.0, 15.0]);
}

#[apply(everywhere)]
async fn a_pause_holds_a_retry_and_a_removal_ends_it() {
    let rig = Rig::new().await;
    rig.put(rig.doing("a", |_, _| async { bail!("no") }).retries(9).backoff(secs(2.0))).await;
    let run = rig.run_now("a").await.unwrap();
    rig.until(1.0).await;
    rig.pause("a").await.unwrap();
    rig.until(30.0).await;
    rig.resume("a").await.unwrap();
    rig.until(31.0).await;
    rig.remove("a").await.unwrap();
    let run = run.await;
    assert_eq!((run.outcome().error(), run.duration()), (Some("no"), secs(31.0)));
    assert_eq!(rig.starts("a"), [0.0, 30.0]);
}

#[apply(everywhere)]
async fn a_handler_can_make_an_attempt_its_runs_last() {
    let rig = Rig::new().await;
    let handler = |ctx: JobContext| async move {
        if ctx.attempt() == 2 {
            ctx.stop_retrying();
        }
        Err("no such customer")
    };
    rig.put(Job::new("a", handler).retries(5)).await;
    for _ in 0..2 {
        let run = rig.run_now("a").await.unwrap().await;
        assert_eq!((run.outcome(), run.attempts()), (&Outcome::failed("no such customer"), 2));
    }
}
