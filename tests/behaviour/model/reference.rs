//! The rules, one slot at a time, sharing no code with the scheduler.
//!
//! The order of two things that happen to one job in the same millisecond is not specified, so a
//! job is compared only up to its first such tie.

use scheduler_runtime::{Misfire, Overlap};

use super::{Action, GRACE, JOBS, MAX_CATCH_UP, MAX_CONCURRENT, Spec, When};

pub struct Reference {
    jobs: [Job; JOBS],
    lengths: Vec<i64>,
    now: i64,
    /// The wall clock less the monotonic one.
    offset: i64,
    is_paused: bool,
    triggers_made: u32,
}

#[derive(Default)]
struct Job {
    spec: Option<Spec>,
    is_paused: bool,
    triggers: Vec<Trigger>,
    /// When each run ends.
    running: Vec<(i64, Request)>,
    line: Vec<Request>,
    starts: Vec<(i64, i64)>,
    first_tie: Option<i64>,
}

#[derive(Clone)]
struct Trigger {
    key: u32,
    when: When,
    runs_left: Option<u32>,
    /// On the wall clock for cron and `at`, and otherwise on the monotonic one.
    next: Option<i64>,
    /// The wall time at which it was added.
    added: i64,
}

#[derive(Clone, Copy, PartialEq)]
struct Request {
    trigger: Option<u32>,
    slot: i64,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Recurring,
    CatchUp,
    Other,
    AskedWhilePaused,
}

impl When {
    fn is_on_wall(self) -> bool {
        matches!(self, Self::Cron { .. } | Self::At(_))
    }

    fn period(self) -> Option<i64> {
        match self {
            Self::Cron { seconds } => Some(seconds * 1000),
            Self::Rate { period, .. } | Self::Delay { period, .. } => Some(period),
            Self::At(_) | Self::After(_) => None,
        }
    }
}

impl Job {
    fn capacity(&self) -> usize {
        if self.spec.as_ref().is_some_and(|spec| spec.overlap == Some(Overlap::Allow)) {
            MAX_CONCURRENT
        } else {
            1
        }
    }

    /// A run has ended or been skipped.
    fn ended(&mut self, request: Request, now: i64) {
        for trigger in &mut self.triggers {
            if let When::Delay { period, .. } = trigger.when
                && Some(trigger.key) == request.trigger
                && trigger.runs_left != Some(0)
            {
                trigger.next = Some(now + period);
            }
        }
    }

    fn skip_waiting_slots(&mut self, now: i64) {
        let skipped: Vec<_> =
            self.line.extract_if(.., |request| request.kind == Kind::Recurring).collect();
        skipped.into_iter().for_each(|request| self.ended(request, now));
    }
}

impl Reference {
    pub fn new(lengths: &[i64]) -> Self {
        Self {
            jobs: Default::default(),
            lengths: lengths.to_vec(),
            now: 0,
            offset: 0,
            is_paused: false,
            triggers_made: 0,
        }
    }

    pub fn spec(&self, job: usize) -> Option<&Spec> {
        self.jobs[job].spec.as_ref()
    }

    /// The start and slot of each run before the time from which they are no longer certain.
    pub fn starts(&self, job: usize) -> (Vec<(i64, i64)>, i64) {
        let until = self.jobs[job].first_tie.unwrap_or(self.now);
        (self.jobs[job].starts.iter().copied().filter(|(at, _)| *at < until).collect(), until)
    }

    fn is_held(&self, job: usize) -> bool {
        self.is_paused || self.jobs[job].is_paused
    }

    fn shift(&self, when: When) -> i64 {
        if when.is_on_wall() { 0 } else { self.offset }
    }

    /// Plays up to the millisecond of the next action.
    pub fn run_until(&mut self, end: i64) {
        let acted = self.now;
        for job in 0..JOBS {
            self.now = acted;
            self.start_waiting(job);
            loop {
                self.tick(job, self.now == end);
                if self.now == end {
                    break;
                }
                self.now = self.next_event(job).clamp(self.now + 1, end);
            }
        }
    }

    fn next_event(&self, job: usize) -> i64 {
        let Job { triggers, running, .. } = &self.jobs[job];
        let slot = |trigger: &Trigger| Some(trigger.next? + self.shift(trigger.when) - self.offset);
        let slots = triggers.iter().filter(|_| !self.is_held(job)).filter_map(slot);
        slots.chain(running.iter().map(|(end, _)| *end)).min().unwrap_or(i64::MAX)
    }

    fn tick(&mut self, index: usize, has_action: bool) {
        let (now, wall) = (self.now, self.now + self.offset);
        let job = &self.jobs[index];
        let is_due = |trigger: &Trigger| {
            trigger.next.is_some_and(|next| next + self.shift(trigger.when) <= wall)
        };
        let due: Vec<_> = (0..job.triggers.len())
            .filter(|at| !self.is_held(index) && is_due(&job.triggers[*at]))
            .collect();
        let job = &mut self.jobs[index];
        let ended: Vec<_> = job.running.extract_if(.., |(end, _)| *end == now).collect();
        if due.len() + usize::from(!ended.is_empty()) + usize::from(has_action) > 1 {
            job.first_tie.get_or_insert(now);
        }
        ended.into_iter().for_each(|(_, request)| job.ended(request, now));
        due.into_iter().for_each(|position| self.fire(index, position));
        self.start_waiting(index);
    }

    fn fire(&mut self, index: usize, position: usize) {
        let (now, wall) = (self.now, self.now + self.offset);
        let shift = self.shift(self.jobs[index].triggers[position].when);
        let job = &mut self.jobs[index];
        let spec = job.spec.clone().unwrap();
        let Trigger { key, when, next, added, .. } = &mut job.triggers[position];
        let mut slots = Vec::new();
        while let Some(slot) = next.filter(|next| next + shift <= wall) {
            slots.push(slot + shift);
            *next = when
                .period()
                .filter(|_| !matches!(when, When::Delay { .. }))
                .map(|period| slot + period);
        }
        let (trigger, when) = (Some(*key), *when);
        let added = if matches!(when, When::At(_)) { *added } else { i64::MIN };
        let kind = if when.period().is_some() { Kind::Recurring } else { Kind::Other };
        let request = Request { trigger, slot: slots[slots.len() - 1], kind };

        if spec.misfire == Misfire::CatchUp && slots.len() > 1 {
            job.line.extend(slots.into_iter().map(|slot| Request {
                trigger,
                slot,
                kind: Kind::CatchUp,
            }));
            let is_catching_up =
                |request: &Request| request.kind == Kind::CatchUp && request.trigger == trigger;
            while job.line.iter().copied().filter(is_catching_up).count() > MAX_CATCH_UP {
                job.line.remove(job.line.iter().position(is_catching_up).unwrap());
            }
            return;
        }
        let is_busy = job.running.len() + job.line.len() >= job.capacity();
        let default =
            if matches!(when, When::Cron { .. }) { Overlap::Skip } else { Overlap::Queue };
        let is_too_late = spec.misfire == Misfire::Skip && wall - request.slot.max(added) > GRACE;
        if is_too_late
            || (is_busy
                && kind == Kind::Recurring
                && spec.overlap.unwrap_or(default) != Overlap::Queue)
        {
            return job.ended(request, now);
        }
        if is_busy && kind == Kind::Recurring {
            job.skip_waiting_slots(now);
        }
        job.line.push(request);
    }

    fn start_waiting(&mut self, index: usize) {
        let is_held = self.is_held(index);
        let job = &mut self.jobs[index];
        while job.running.len() < job.capacity()
            && let Some(position) = job
                .line
                .iter()
                .position(|request| !is_held || request.kind == Kind::AskedWhilePaused)
        {
            let request = job.line.remove(position);
            job.running
                .push((self.now + self.lengths[job.starts.len() % self.lengths.len()], request));
            job.starts.push((self.now, request.slot));
            let trigger =
                job.triggers.iter_mut().find(|trigger| Some(trigger.key) == request.trigger);
            if let Some(Trigger { runs_left: Some(left), next, .. }) = trigger {
                *left -= 1;
                if *left == 0 {
                    *next = None;
                    job.line.retain(|waiting| waiting.trigger != request.trigger);
                }
            }
        }
    }

    /// Returns whether the scheduler should accept the action.
    pub fn apply(&mut self, action: &Action) -> bool {
        let was_held: [_; JOBS] = std::array::from_fn(|job| self.is_held(job));
        match *action {
            Action::Add(job, _) if self.spec(job).is_some() => return false,
            Action::Remove(job)
            | Action::Pause(job)
            | Action::Resume(job)
            | Action::RunNow(job)
                if self.spec(job).is_none() =>
            {
                return false;
            }
            Action::Add(job, ref spec) | Action::Replace(job, ref spec) => {
                self.define(job, Some(spec.clone()))
            }
            Action::ReplaceByItself(_) => {}
            Action::Remove(job) => {
                self.define(job, None);
                self.jobs[job].line.clear();
                self.jobs[job].is_paused = false;
            }
            Action::Pause(job) => self.jobs[job].is_paused = true,
            Action::Resume(job) => self.jobs[job].is_paused = false,
            Action::PauseAll => self.is_paused = true,
            Action::ResumeAll => self.is_paused = false,
            Action::RunNow(job) => {
                let kind = if was_held[job] { Kind::AskedWhilePaused } else { Kind::Other };
                self.jobs[job].line.push(Request {
                    trigger: None,
                    slot: self.now + self.offset,
                    kind,
                });
            }
            Action::Step(by) => self.offset += by,
        }
        for (job, was_held) in was_held.into_iter().enumerate() {
            match (was_held, self.is_held(job)) {
                (false, true) => self.jobs[job].skip_waiting_slots(self.now),
                (true, false) => self.resume(job),
                _ => {}
            }
        }
        true
    }

    fn resume(&mut self, job: usize) {
        for request in
            self.jobs[job].line.iter_mut().filter(|request| request.kind == Kind::AskedWhilePaused)
        {
            request.kind = Kind::Other;
        }
        for Trigger { when, next, .. } in &mut self.jobs[job].triggers {
            let now = self.now + if when.is_on_wall() { self.offset } else { 0 };
            while let Some((slot, period)) = next.filter(|slot| *slot < now).zip(when.period()) {
                *next = Some(slot + period);
            }
        }
    }

    fn define(&mut self, job: usize, spec: Option<Spec>) {
        let job = &mut self.jobs[job];
        let old_specs =
            std::mem::replace(&mut job.spec, spec).map_or(Vec::new(), |old| old.triggers);
        let mut old: Vec<_> = old_specs.iter().zip(std::mem::take(&mut job.triggers)).collect();
        for new @ &(when, runs_left) in job.spec.iter().flat_map(|spec| &spec.triggers) {
            self.triggers_made += 1;
            let next = match when {
                When::Cron { seconds } => {
                    ((self.now + self.offset).div_euclid(seconds * 1000) + 1) * seconds * 1000
                }
                When::At(instant) => instant,
                When::Rate { first, .. } | When::Delay { first, .. } | When::After(first) => {
                    self.now + first
                }
            };
            let fresh = Trigger {
                key: self.triggers_made,
                when,
                runs_left,
                next: Some(next),
                added: self.now + self.offset,
            };
            let unchanged = old.iter().position(|(spec, _)| *spec == new);
            job.triggers.push(unchanged.map_or(fresh, |position| old.remove(position).1));
        }
        job.line.retain(|request| {
            request.trigger.is_none_or(|key| job.triggers.iter().any(|trigger| trigger.key == key))
        });
    }
}
