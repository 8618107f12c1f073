//! Queues that are longer than the part of them that a store reads at once.

use std::sync::{Arc, Mutex};

use scheduler_runtime::chrono::TimeDelta;
use scheduler_runtime::{Data, Job, JobState, Misfire, Overlap, RunId};

use crate::rig::*;

type Seen = Arc<Mutex<Vec<u32>>>;

/// Notes its data, lasts a second, and fails if that is 0.
fn noting(seen: &Seen) -> Job {
    let seen = Arc::clone(seen);
    Job::new("a", move |Data(number): Data<u32>| {
        seen.lock().unwrap().push(number);
        async move {
            tokio::time::sleep(secs(1.0)).await;
            if number == 0 { Err("zero") } else { Ok(()) }
        }
    })
}

async fn request(rig: &Rig, numbers: impl Iterator<Item = u32>) -> Vec<RunId> {
    let mut runs = Vec::new();
    for number in numbers {
        runs.push(rig.run_now_with("a", number).await.unwrap().run_id());
    }
    runs
}

fn hours(hours: impl Iterator<Item = u32>) -> Vec<f64> {
    hours.map(|hour| f64::from(hour * 3600)).collect()
}

#[apply(everywhere)]
async fn runs_keep_their_order_and_their_data_when_some_are_cancelled() {
    let (rig, seen) = (Rig::new().await, Seen::default());
    rig.put(noting(&seen).overlap(Overlap::Allow).max_concurrent(3)).await;
    let runs = request(&rig, 1..=40).await;
    rig.until(0.5).await;
    for cancelled in [4, 30, 40, 5] {
        rig.cancel(runs[cancelled - 1]).await.unwrap();
    }
    assert_eq!(rig.info("a").await.waiting().len(), 33);
    request(&rig, 41..=41).await;
    rig.until(60.0).await;
    let expected = (1..=41).filter(|number| ![4, 5, 30, 40].contains(number));
    assert_eq!(*seen.lock().unwrap(), Vec::from_iter(expected));
    assert_eq!(rig.info("a").await.state(), JobState::OnRequest);
}

#[apply(everywhere)]
async fn a_run_that_is_asked_for_during_a_pause_passes_all_that_it_holds() {
    let (rig, seen) = (Rig::new().await, Seen::default());
    rig.put(noting(&seen)).await;
    request(&rig, 1..=20).await;
    rig.until(0.5).await;
    rig.pause("a").await.unwrap();
    request(&rig, 21..=23).await;
    rig.until(2.5).await;
    rig.resume("a").await.unwrap();
    rig.until(60.0).await;
    assert_eq!(
        *seen.lock().unwrap(),
        Vec::from_iter([1, 21, 22].into_iter().chain(2..=20).chain([23]))
    );
}

#[apply(everywhere)]
async fn a_second_misfire_pushes_out_the_oldest_of_many_slots() {
    let rig = Rig::new().await;
    let job = rig.lasting("a", 2.0).trigger(cron("@hourly"));
    rig.put(job.misfire(Misfire::CatchUp).max_catch_up(30)).await;
    rig.clock.step(TimeDelta::hours(30));
    rig.until(1.0).await;
    rig.clock.step(TimeDelta::hours(20));
    rig.until(100.0).await;
    assert_eq!(rig.slots("a"), hours([1].into_iter().chain(21..=50)));
    assert_eq!(rig.info("a").await.stats().misfired(), 19);
}

#[apply(everywhere)]
async fn max_runs_ends_all_the_slots_that_wait_and_no_manual_run() {
    let rig = Rig::new().await;
    let job = rig.lasting("a", 1.0).trigger(cron("@hourly").max_runs(20));
    rig.put(job.misfire(Misfire::CatchUp)).await;
    rig.clock.step(TimeDelta::hours(50));
    rig.until(0.5).await;
    let manual = rig.run_now("a").await.unwrap();
    assert!(manual.await.outcome().is_success());
    assert_eq!((rig.elapsed(), &rig.slots("a")[..20]), (21.0, &hours(1..=20)[..]));
    assert_eq!(rig.info("a").await.state(), JobState::Finished);
}

#[apply(everywhere)]
async fn a_retry_keeps_the_data_of_a_trigger_that_is_removed() {
    let (rig, seen) = (Rig::new().await, Seen::default());
    let job = noting(&seen).data(7).trigger(once(1.0).id("t").data(0));
    rig.put(job.retries(1).backoff(secs(10.0))).await;
    rig.until(5.0).await;
    rig.remove_trigger("a", "t").await.unwrap();
    rig.until(30.0).await;
    assert_eq!(*seen.lock().unwrap(), [0, 0]);
}
