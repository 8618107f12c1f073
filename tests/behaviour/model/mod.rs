//! Random operations, clock steps and run lengths, played on the scheduler and on a plain
//! reference. Every start must agree, in time and in slot.

mod reference;

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use scheduler_runtime::chrono::TimeDelta;
use scheduler_runtime::{Job, Misfire, Overlap, Trigger};

use self::reference::Reference;
use crate::rig::*;

const JOBS: usize = 3;

/// All times are milliseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
enum When {
    Cron { seconds: i64 },
    Rate { period: i64, first: i64 },
    Delay { period: i64, first: i64 },
    At(i64),
    After(i64),
}

#[derive(Clone, Debug, PartialEq)]
struct Spec {
    triggers: Vec<(When, Option<u32>)>,
    overlap: Option<Overlap>,
    misfire: Misfire,
}

#[derive(Clone, Debug)]
enum Action {
    Add(usize, Spec),
    Replace(usize, Spec),
    ReplaceByItself(usize),
    Remove(usize),
    Pause(usize),
    Resume(usize),
    PauseAll,
    ResumeAll,
    RunNow(usize),
    Step(i64),
}

const MAX_CONCURRENT: usize = 2;
const MAX_CATCH_UP: usize = 4;
const GRACE: i64 = 1500;

fn spec() -> impl Strategy<Value = Spec> {
    let when = prop_oneof![
        prop::sample::select(vec![1, 2, 3, 5, 10]).prop_map(|seconds| When::Cron { seconds }),
        (300..4000_i64, 0..2000_i64).prop_map(|(period, first)| When::Rate { period, first }),
        (300..4000_i64, 0..2000_i64).prop_map(|(period, first)| When::Delay { period, first }),
        (0..90_000_i64).prop_map(When::At),
        (0..9000_i64).prop_map(When::After),
    ];
    let triggers = prop::collection::vec((when, prop::option::weighted(0.2, 1..5_u32)), 0..3);
    let overlap =
        prop::option::of(prop::sample::select(vec![Overlap::Skip, Overlap::Queue, Overlap::Allow]));
    let misfire = prop::sample::select(vec![Misfire::RunOnce, Misfire::Skip, Misfire::CatchUp]);
    (triggers, overlap, misfire)
        .prop_map(|(triggers, overlap, misfire)| Spec { triggers, overlap, misfire })
        .prop_filter("a delay can't overlap, and two cron triggers tie at once", |spec| {
            let count = |kind: fn(&When) -> bool| {
                spec.triggers.iter().filter(|(when, _)| kind(when)).count()
            };
            count(|when| matches!(when, When::Cron { .. })) < 2
                && (spec.overlap != Some(Overlap::Allow)
                    || count(|when| matches!(when, When::Delay { .. })) == 0)
        })
}

fn action() -> impl Strategy<Value = Action> {
    let job = || 0..JOBS;
    prop_oneof![
        4 => (job(), spec()).prop_map(|(job, spec)| Action::Add(job, spec)),
        3 => (job(), spec()).prop_map(|(job, spec)| Action::Replace(job, spec)),
        2 => job().prop_map(Action::ReplaceByItself),
        2 => job().prop_map(Action::Remove),
        2 => job().prop_map(Action::Pause),
        4 => job().prop_map(Action::Resume),
        1 => Just(Action::PauseAll),
        3 => Just(Action::ResumeAll),
        4 => job().prop_map(Action::RunNow),
        4 => (-6000..15_000_i64).prop_map(Action::Step),
    ]
}

fn build(rig: &Rig, index: usize, spec: &Spec, lengths: &[i64]) -> Job {
    let seconds = |millis: i64| millis as f64 / 1000.0;
    let lengths = lengths.to_vec();
    let mut job = rig.doing(&index.to_string(), move |_, earlier| {
        let length = secs(seconds(lengths[earlier % lengths.len()]));
        async move {
            tokio::time::sleep(length).await;
            Ok(())
        }
    });
    job = job
        .misfire(spec.misfire)
        .misfire_grace(secs(seconds(GRACE)))
        .max_catch_up(MAX_CATCH_UP as u32);
    job = match spec.overlap {
        Some(Overlap::Allow) => job.overlap(Overlap::Allow).max_concurrent(MAX_CONCURRENT as u32),
        Some(overlap) => job.overlap(overlap),
        None => job,
    };
    let triggers = spec.triggers.iter().map(|(when, max_runs)| {
        let trigger = match *when {
            When::Cron { seconds } => cron(&format!("*/{seconds} * * * * *")),
            When::Rate { period, first } => {
                rate(seconds(period)).initial_delay(secs(seconds(first)))
            }
            When::Delay { period, first } => {
                delay(seconds(period)).initial_delay(secs(seconds(first)))
            }
            When::At(instant) => Trigger::at(wall(seconds(instant))),
            When::After(wait) => once(seconds(wait)),
        };
        max_runs.iter().fold(trigger, |trigger, runs| trigger.max_runs(*runs))
    });
    triggers.fold(job, Job::trigger)
}

/// Returns the starts that the scheduler made and the reference that has followed the same script.
async fn play(script: &[(i64, Action)], lengths: &[i64]) -> (Vec<Start>, Reference) {
    let rig = Rig::new().await;
    let mut reference = Reference::new(lengths);
    let mut now = 0;
    for (wait, action) in script {
        now += wait;
        rig.until(now as f64 / 1000.0).await;
        reference.run_until(now);
        let id = |job: &usize| job.to_string();
        let result = match action {
            Action::Add(job, spec) => rig.add(build(&rig, *job, spec, lengths)).await,
            Action::Replace(job, spec) => rig.replace(build(&rig, *job, spec, lengths)).await,
            Action::ReplaceByItself(job) => match reference.spec(*job) {
                Some(spec) => rig.replace(build(&rig, *job, spec, lengths)).await,
                None => Ok(()),
            },
            Action::Remove(job) => rig.remove(id(job)).await,
            Action::Pause(job) => rig.pause(id(job)).await,
            Action::Resume(job) => rig.resume(id(job)).await,
            Action::PauseAll => rig.pause_all().await,
            Action::ResumeAll => rig.resume_all().await,
            Action::RunNow(job) => rig.run_now(id(job)).await.map(drop),
            Action::Step(millis) => {
                rig.clock.step(TimeDelta::milliseconds(*millis));
                Ok(())
            }
        };
        assert_eq!(result.is_ok(), reference.apply(action), "{action:?}");
    }
    (rig.log.all(), reference)
}

#[test]
fn every_start_matches_the_reference() {
    let config = Config {
        cases: 2000,
        rng_seed: RngSeed::Fixed(2027),
        failure_persistence: None,
        ..Config::default()
    };
    let scripts = (
        prop::collection::vec((1..4000_i64, action()), 1..60),
        prop::collection::vec(1..4000_i64, 1..6),
    );
    let (compared, made) = (Cell::new(0), Cell::new(0));
    let outcome = TestRunner::new(config).run(&scripts, |(script, lengths)| {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap();
        let (starts, reference) = runtime.block_on(play(&script, &lengths));
        for job in 0..JOBS {
            let (expected, certain_until) = reference.starts(job);
            let actual = starts.iter().filter(|start| start.job == job.to_string());
            let actual = actual.map(|start| {
                (start.elapsed.as_millis() as i64, (start.slot - wall(0.0)).num_milliseconds())
            });
            prop_assert_eq!(
                actual.filter(|(at, _)| *at < certain_until).collect::<Vec<_>>(),
                &expected[..],
                "job {}",
                job
            );
            compared.set(compared.get() + expected.len());
        }
        made.set(made.get() + starts.len());
        Ok(())
    });
    outcome.unwrap();
    let (compared, made) = (compared.get(), made.get());
    assert!(
        compared > 20_000 && compared * 10 > made * 9,
        "only {compared} of {made} starts were compared"
    );
}
