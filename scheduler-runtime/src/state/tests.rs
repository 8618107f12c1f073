//! Seeded property tests of the rules, on a backend that only writes down their effects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use scheduler_core::internal::{Deadline, Micros, Now, Policy, to_micros};
use scheduler_core::{Overlap, Recovery, Trigger, Zone};
use smol_str::SmolStr;

use super::effects::{
    ActiveRuns, Effects, HandlerIdentity, Notice, Queued, Record, RunSignal, Storage,
};
use super::job::{JobMachine, JobRecord};
use super::prepared::{JobSpec, Prepared};
use super::progress::{AttemptEnd, Clearance, Conditions, NextStep, RunProgress, Waits};
use super::run::{Firing, JobRef, RunEnd};
use crate::model::outcome::{CancelReason, Outcome};
use crate::model::run::FinishedRun;
use crate::model::settings::Settings;
use crate::model::status::RunStatus;

const SECOND: Micros = 1_000_000;

struct Run {
    firing: Firing,
    progress: RunProgress,
    conditions: Conditions,
    /// The attempts that have reached an outcome of their own.
    outcomes: u32,
}

struct Recorder {
    id: SmolStr,
    timers: BTreeMap<u32, Option<Deadline>>,
    timers_added: u32,
    is_dispatched: bool,
    ended: BTreeSet<u64>,
}

impl Storage for Recorder {
    type Handler = ();
    type Timer = u32;
    type Runs = Vec<Run>;
    type Reply = ();
    type Local = ();
    type LocalExtra = ();
}

impl HandlerIdentity for () {
    fn handler_name(&self) -> Option<&SmolStr> {
        None
    }

    fn is_same_function(&self, (): &()) -> bool {
        true
    }

    fn has_same_middleware(&self, (): &()) -> bool {
        true
    }

    fn has_middleware(&self) -> bool {
        false
    }
}

impl ActiveRuns for Vec<Run> {
    fn count(&self) -> usize {
        self.len()
    }

    fn count_backfill(&self) -> usize {
        self.iter().filter(|run| run.firing.is_backfill()).count()
    }

    fn request_cancel(&mut self, number: u64) -> bool {
        let run = self.iter_mut().find(|run| run.firing.number == number);
        run.map(|run| run.conditions.cancel = Some(CancelReason::Requested)).is_some()
    }

    fn signal(&mut self, signal: RunSignal) {
        for run in self {
            run.conditions.is_orphaned |= matches!(signal, RunSignal::JobRemoved);
        }
    }

    fn defies_pause(&self, _: u64) -> bool {
        false
    }

    fn statuses(&self, _: JobRef<'_>, _: Now) -> Vec<RunStatus> {
        Vec::new()
    }
}

impl Effects for Recorder {
    type Storage = Self;
    type Guard = Box<JobRecord<Self>>;
    type Permit = ();

    fn job_id(&self) -> &SmolStr {
        &self.id
    }

    fn job_key(&self) -> u64 {
        0
    }

    fn default_zone(&self) -> Zone {
        Zone::UTC
    }

    fn add_timer(&mut self, _: &Record<Self>, deadline: Option<Deadline>) -> u32 {
        self.timers_added += 1;
        self.timers.insert(self.timers_added, deadline);
        self.timers_added
    }

    fn move_timer(&mut self, _: &Record<Self>, timer: u32, deadline: Deadline) {
        assert!(self.timers.insert(timer, Some(deadline)).is_some(), "a removed timer was moved");
    }

    fn remove_timer(&mut self, _: &Record<Self>, timer: u32) {
        assert!(self.timers.remove(&timer).is_some(), "a timer was removed twice");
    }

    /// Some runs start at once, as in memory, and the others are queued first, as in a store.
    fn try_start(&mut self, job: &Record<Self>) -> Option<()> {
        job.serial.is_multiple_of(2).then_some(())
    }

    fn dispatch(&mut self, _: &mut Record<Self>) {
        self.is_dispatched = true;
    }

    fn end_unstarted(&mut self, _: &Record<Self>, run: Queued<Self>, _: FinishedRun, _: Now) {
        assert!(self.ended.insert(run.firing.number), "a run ended twice");
    }

    fn notify(&mut self, _: &Record<Self>, _: Notice) {}
}

#[derive(Clone, Debug)]
enum Action {
    PassSeconds(i64),
    RunNow,
    Pause(bool),
    /// Cancels the run that is at this position among the active and queued ones.
    Cancel(usize),
    RemoveAndAdd,
    EndAttempt(usize, Outcome),
    LoseNode(usize),
}

struct World {
    job: JobMachine<Recorder>,
    settings: Arc<Settings>,
    now: Now,
    requested: Vec<u64>,
}

impl World {
    fn new(policy: Policy) -> Self {
        let (timers, timers_added, is_dispatched, ended) = Default::default();
        let effects = Recorder { id: "job".into(), timers, timers_added, is_dispatched, ended };
        let mut world = Self {
            job: JobMachine { record: Box::new(JobRecord::new(0, ())), effects },
            settings: Arc::new(Settings { policy, ..Settings::or_default(&None).clone() }),
            now: Now { wall: 1_800_000_000 * SECOND, steady: 0 },
            requested: Vec::new(),
        };
        world.define();
        world
    }

    fn define(&mut self) {
        let period = Duration::from_secs(3);
        let mut triggers = vec![Trigger::fixed_rate(period), Trigger::after(period * 2)];
        if self.settings.policy.overlap != Some(Overlap::Allow) {
            triggers.push(Trigger::fixed_delay(period));
        }
        let (id, settings) = (self.job.id().clone(), Some(Arc::clone(&self.settings)));
        let spec = JobSpec { id, triggers: triggers.into(), settings, unfit_data: None };
        self.job.define(
            Prepared::new(spec, Zone::UTC, self.now, |_| Some(())).unwrap(),
            false,
            self.now,
        );
    }

    fn act(&mut self, action: Action) {
        let (job, now) = (&mut self.job, self.now);
        let attempting = |job: &JobRecord<Recorder>, pick: usize| {
            let is_attempting = |at: &usize| job.running[*at].progress.waits_until().is_none();
            let all = Vec::from_iter((0..job.running.len()).filter(is_attempting));
            all.get(pick.checked_rem(all.len())?).copied()
        };
        match action {
            Action::PassSeconds(seconds) => {
                self.now = Now {
                    wall: now.wall + seconds * SECOND,
                    steady: now.steady + seconds * SECOND,
                };
            }
            Action::RunNow => {
                self.requested.push(job.request_run(None, (), now).unwrap().info.id.number)
            }
            Action::Pause(is_paused) => job.set_pauses(|pauses| pauses.own = is_paused, now),
            Action::Cancel(pick) => {
                let all = job.running.iter().map(|run| &run.firing).chain(job.queue());
                let number = all.map(|firing| firing.number).nth(pick);
                assert_eq!(job.cancel(number.unwrap_or(u64::MAX), now), number.is_some());
            }
            Action::RemoveAndAdd => {
                drop(job.remove(now));
                assert!(job.effects.timers.is_empty() && job.waiting() == 0);
                self.define();
            }
            Action::EndAttempt(pick, outcome) => {
                let Some(at) = attempting(job, pick) else { return };
                let run = &mut job.running[at];
                run.outcomes += 1;
                let end = AttemptEnd {
                    outcome: outcome.clone(),
                    is_last: false,
                    waits: Waits::default(),
                    at: now.wall,
                };
                let next = run.progress.end_attempt(
                    end,
                    run.conditions,
                    &self.settings,
                    ("job", &run.firing),
                );
                let is_wanted = run.conditions.cancel.is_none() && !run.conditions.is_orphaned;
                let has_retries = run.outcomes <= self.settings.policy.retries;
                let is_retried = matches!(next, NextStep::Retry { .. });
                assert_eq!(is_retried, outcome.is_worth_retrying() && is_wanted && has_retries);
                self.proceed(at, next);
            }
            Action::LoseNode(pick) => {
                let Some(at) = attempting(job, pick) else { return };
                let run = &mut job.running[at];
                run.progress.crashes += 1;
                let next = run.progress.recover(
                    CancelReason::LeaseLost,
                    run.conditions,
                    &self.settings,
                    now.wall,
                );
                if matches!(next, NextStep::Retry { .. }) {
                    assert!(run.progress.crashes < 3);
                    assert_eq!(self.settings.policy.recovery, Recovery::Rerun);
                }
                self.proceed(at, next);
            }
        }
    }

    fn proceed(&mut self, at: usize, next: NextStep) {
        match next {
            NextStep::Retry { delay, .. } | NextStep::Snooze(delay) => {
                let until = self.job.running[at].progress.waits_until();
                assert_eq!(until, Some(self.now.wall + to_micros(delay)));
            }
            NextStep::End(outcome) => {
                let Run { firing, progress, conditions, .. } = self.job.running.remove(at);
                assert!(progress.failure.is_none() || !matches!(outcome, Outcome::Skipped(_)));
                assert!(self.job.effects.ended.insert(firing.number), "a run ended twice");
                let mut end = RunEnd {
                    outcome,
                    failure: progress.failure,
                    attempts: progress.attempts,
                    started: self.now.wall,
                    duration: 0,
                    saved: None,
                    is_orphaned: conditions.is_orphaned,
                };
                self.job.end_run(&firing, &mut end, self.now.wall, self.now);
            }
        }
    }

    fn start(&mut self, firing: Firing) {
        assert!(!self.job.is_held_back(&firing), "a run started during a pause");
        let (mut progress, conditions) = (RunProgress::default(), Conditions::default());
        progress.begin_attempt();
        self.job.running.push(Run { firing, progress, conditions, outcomes: 0 });
    }

    /// Does all that is due, as a backend would. It goes only by the timers and dispatches that the
    /// rules asked for.
    fn settle(&mut self) {
        let now = self.now;
        for at in (0..self.job.running.len()).rev() {
            let is_paused = self.job.is_paused();
            let run = &mut self.job.running[at];
            let Some(until) = run.progress.waits_until() else { continue };
            match run.progress.clearance(&run.firing, Conditions { is_paused, ..run.conditions }) {
                Clearance::End(outcome) => self.proceed(at, NextStep::End(outcome)),
                Clearance::Begin if until <= now.wall => {
                    assert!(run.conditions.cancel.is_none() && !run.conditions.is_orphaned);
                    assert!(!is_paused || run.firing.defies_pause);
                    run.progress.begin_attempt();
                    assert_eq!(run.progress.attempts, run.outcomes + 1);
                }
                Clearance::Begin | Clearance::Hold => {}
            }
        }
        for index in 0..self.job.triggers.len() {
            let timer = self.job.triggers[index].timer;
            let deadline = self.job.effects.timers.get_mut(&timer).unwrap();
            if deadline.take_if(|deadline| now.wall_of(*deadline) <= now.wall).is_some()
                && !self.job.is_paused()
                && let Some((run, ())) = self.job.fire(index, now)
            {
                self.start(run.firing);
            }
        }
        while std::mem::take(&mut self.job.effects.is_dispatched)
            && let Some(run) = self.job.start_next(now)
        {
            self.start(run.firing);
            self.job.dispatch();
        }
    }

    fn check(&self) {
        let (job, policy) = (&self.job, &self.settings.policy);
        assert!(job.running.len() <= policy.max_concurrent.unwrap_or(1) as usize);
        assert!(job.first_startable().is_none(), "a run could start, and nothing was dispatched");
        assert!(job.due_at(self.now, |_| Micros::MIN).is_none_or(|at| at > self.now.wall));
        for number in &self.requested {
            let live = job.running.iter().map(|run| &run.firing).chain(job.queue());
            let places = live.filter(|firing| firing.number == *number).count();
            assert_eq!(
                places + usize::from(job.effects.ended.contains(number)),
                1,
                "a run was lost"
            );
        }
    }
}

fn policies() -> impl Strategy<Value = Policy> {
    let overlap = prop::sample::select(vec![Overlap::Skip, Overlap::Queue, Overlap::Allow]);
    let recovery = prop::sample::select(vec![Recovery::Rerun, Recovery::Abandon]);
    (overlap, 0..4_u32, recovery).prop_map(|(overlap, retries, recovery)| Policy {
        overlap: Some(overlap),
        max_concurrent: (overlap == Overlap::Allow).then_some(3),
        retries,
        recovery,
        ..Policy::DEFAULT
    })
}

fn actions() -> impl Strategy<Value = Action> {
    let outcomes = vec![
        Outcome::Succeeded,
        Outcome::failed("no"),
        Outcome::TimedOut,
        Outcome::failed_for_good("never".to_owned()),
        Outcome::vetoed("not now"),
    ];
    prop_oneof![
        6 => (1..6_i64).prop_map(Action::PassSeconds),
        2 => Just(Action::RunNow),
        2 => any::<bool>().prop_map(Action::Pause),
        1 => (0..4_usize).prop_map(Action::Cancel),
        1 => Just(Action::RemoveAndAdd),
        6 => (0..3_usize, prop::sample::select(outcomes)).prop_map(|(run, end)| Action::EndAttempt(run, end)),
        3 => (0..3_usize).prop_map(Action::LoseNode),
    ]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(1024) })]

    #[test]
    fn every_run_keeps_to_its_policies_and_ends_once(
        policy in policies(),
        actions in prop::collection::vec(actions(), 0..80),
    ) {
        let mut world = World::new(policy);
        for action in actions {
            world.act(action);
            world.settle();
            world.check();
        }

        // With no more triggers and no pause, whatever is left comes to an end.
        world.job.triggers.iter_mut().for_each(|own| own.cursor = scheduler_core::internal::Cursor::ENDED);
        world.job.effects.timers.values_mut().for_each(|deadline| *deadline = None);
        for _ in 0..=world.job.running.len() + world.job.waiting() {
            for action in [Action::Pause(false), Action::PassSeconds(3600), Action::EndAttempt(0, Outcome::Succeeded)] {
                world.act(action);
                world.settle();
            }
        }
        prop_assert!(world.job.is_finished());
        prop_assert!(world.requested.iter().all(|run| world.job.effects.ended.contains(run)));
    }
}
