//! What a function's attributes ask for, and the rules on which keys go together.

use proc_macro2::Span;
use scheduler_core::Overlap;
use scheduler_core::internal::Policy;

use crate::arguments::{Argument, Arguments};
use crate::errors::Errors;
use crate::key::{Key, ON_REQUEST, Role};
use crate::literal::{self, fixed};
use crate::marker::{Attribute, Entry};
use crate::setting::{Setting, find};

const NO_SCHEDULE: &str = "`#[scheduled]` needs a schedule: one of `cron`, `fixed_rate`, \
    `fixed_delay`, `at`, `initial_delay` or `schedule`, or the word `on_request`";

pub(crate) struct Plan {
    pub job: Option<JobPlan>,
    pub handler: Option<HandlerPlan>,
    /// Where `#[async_task]` stands.
    pub async_task: Option<Span>,
    /// The `max_concurrent` of an `#[async_task]` that is alone.
    pub task_limit: Option<Setting>,
}

/// From every `#[scheduled]` of a function.
#[derive(Default)]
pub(crate) struct JobPlan {
    pub settings: Vec<Setting>,
    pub triggers: Vec<TriggerPlan>,
}

pub(crate) struct TriggerPlan {
    /// A key in the role of a schedule, or `initial_delay` alone.
    pub schedule: Setting,
    pub settings: Vec<Setting>,
}

/// From `#[job]`.
pub(crate) struct HandlerPlan {
    pub name: Option<Setting>,
    /// Its jobs' defaults, and its middleware.
    pub settings: Vec<Setting>,
}

/// One `#[scheduled]`.
struct Scheduled {
    span: Span,
    settings: Vec<Setting>,
    on_request: Option<Span>,
    /// Whether an argument couldn't be read. It may have been the schedule.
    is_incomplete: bool,
}

impl Plan {
    pub fn new(entries: &[Entry], errors: &mut Errors) -> Self {
        let (mut scheduled, mut handler, mut async_task) = (Vec::new(), None, None);
        let mut of_task = Vec::new();
        for entry in entries {
            let is_repeated = match entry.attribute {
                Attribute::Scheduled => {
                    scheduled.push(Scheduled::parse(entry, errors));
                    false
                }
                Attribute::Job => handler.replace(HandlerPlan::parse(entry, errors)).is_some(),
                Attribute::AsyncTask => {
                    for argument in Arguments::parse(entry.arguments.clone(), errors).others {
                        if argument.name != Key::MaxConcurrent.name() {
                            let message = "`#[async_task]` takes only `max_concurrent` and `crate = path`; a job's keys go in `#[scheduled]`";
                            errors.on(argument.name, message);
                        } else if let Some(most) =
                            Setting::new(Key::MaxConcurrent, argument, errors)
                        {
                            add(&mut of_task, most, errors);
                        }
                    }
                    literal::check_all(&of_task, None, errors);
                    async_task.replace(entry.span).is_some()
                }
                Attribute::Jobs => false,
            };
            if is_repeated {
                errors.at(entry.span, format!("{} is given twice; remove one", entry.attribute));
            }
        }
        let mut job = (!scheduled.is_empty()).then(|| JobPlan::new(scheduled, errors));
        if let Some(job) = &mut job {
            of_task.drain(..).for_each(|most| add(&mut job.settings, most, errors));
            job.check_overlap(async_task, errors);
        }
        let task_limit = of_task.pop().filter(|most| {
            let fault = match most.fixed_text() {
                _ if handler.is_some() => "a handler's `max_concurrent` goes in `#[job]`",
                None if most.literal.is_some() => {
                    "a task has no scheduler to resolve a placeholder; give a number or a constant"
                }
                _ => return true,
            };
            errors.on(&most.value, fault);
            false
        });
        Self { job, handler, async_task, task_limit }
    }
}

impl HandlerPlan {
    fn parse(entry: &Entry, errors: &mut Errors) -> Self {
        let mut settings = Vec::new();
        for argument in Arguments::parse(entry.arguments.clone(), errors).others {
            match Key::find_for_handler(&argument.name.to_string()) {
                Ok(key) => {
                    if let Some(setting) = Setting::new(key, argument, errors) {
                        add(&mut settings, setting, errors);
                    }
                }
                Err(message) => errors.on(argument.name, message),
            }
        }
        literal::check_all(&settings, None, errors);
        check_concurrency(&settings, errors);
        let name = settings.iter().position(|setting| setting.key == Key::Name);
        Self { name: name.map(|position| settings.remove(position)), settings }
    }
}

impl Scheduled {
    fn parse(entry: &Entry, errors: &mut Errors) -> Self {
        let earlier_errors = errors.count();
        let (mut settings, mut on_request) = (Vec::new(), None);
        for argument in Arguments::parse(entry.arguments.clone(), errors).others {
            let Argument { name, value } = &argument;
            if name == ON_REQUEST {
                on_request = Some(name.span());
                if let Some(value) = value {
                    errors.on(value, "`on_request` takes no value; write the word alone");
                }
                continue;
            }
            match Key::find(&name.to_string()) {
                Ok(key) => {
                    if let Some(setting) = Setting::new(key, argument, errors) {
                        add(&mut settings, setting, errors);
                    }
                }
                Err(message) => errors.on(name, message),
            }
        }
        let is_incomplete = errors.count() > earlier_errors;
        let scheduled = Self { span: entry.span, settings, on_request, is_incomplete };
        literal::check_all(&scheduled.settings, scheduled.schedule(), errors);
        scheduled
    }

    fn schedule(&self) -> Option<Key> {
        let keys = || self.settings.iter().map(|setting| setting.key);
        keys()
            .find(|key| key.role() == Role::Schedule)
            .or_else(|| keys().find(|key| *key == Key::InitialDelay))
    }
}

impl JobPlan {
    fn new(attributes: Vec<Scheduled>, errors: &mut Errors) -> Self {
        let has_schedule = attributes.iter().any(|one| one.schedule().is_some());
        let may_run = has_schedule
            || attributes.iter().any(|one| one.on_request.is_some() || one.is_incomplete);
        let mut plan = Self::default();
        for attribute in attributes {
            let schedule = attribute.schedule();
            let Scheduled { span, settings, on_request, is_incomplete } = attribute;
            let is_empty = settings.is_empty() && on_request.is_none();
            if let Some(span) = on_request.filter(|_| has_schedule) {
                errors.at(span, "`on_request` means that the job has no schedule; remove it, since any job can be run on request");
            }
            let (of_job, mut settings): (Vec<_>, Vec<_>) =
                settings.into_iter().partition(|setting| setting.key.role() == Role::Job);
            for setting in of_job {
                add(&mut plan.settings, setting, errors);
            }
            match settings.iter().position(|setting| Some(setting.key) == schedule) {
                _ if is_incomplete && schedule.is_none_or(|key| key == Key::InitialDelay) => {}
                Some(position) => {
                    let trigger = TriggerPlan { schedule: settings.remove(position), settings };
                    trigger.check(errors);
                    plan.triggers.push(trigger);
                }
                None if !may_run || is_empty => errors.at(span, NO_SCHEDULE),
                None => {
                    for Setting { key, name, .. } in settings {
                        errors.on(name, format!("{key} belongs to a trigger; put it in the same `#[scheduled]` as its `cron`, `fixed_rate` or other schedule"));
                    }
                }
            }
        }
        plan
    }

    fn check_overlap(&self, async_task: Option<Span>, errors: &mut Errors) {
        let policy = check_concurrency(&self.settings, errors);
        if !self.triggers.iter().any(|trigger| trigger.schedule.key == Key::FixedDelay) {
            return;
        }
        let conflict = |what: &str| {
            format!(
                "{what} lets runs overlap, but `fixed_delay` waits for each run to end; remove it, or use `fixed_rate`"
            )
        };
        if let Some(span) = async_task {
            errors.at(span, conflict("`#[async_task]`"));
        }
        let (key, what) = match policy.overlap {
            Some(_) => (Key::Overlap, "`overlap = \"allow\"`"),
            None => (Key::MaxConcurrent, "`max_concurrent` above 1"),
        };
        if policy.chosen_overlap() == Some(Overlap::Allow)
            && let Some(setting) = find(&self.settings, key)
        {
            errors.on(&setting.value, conflict(what));
        }
    }
}

impl TriggerPlan {
    fn check(&self, errors: &mut Errors) {
        let schedule = self.schedule.key;
        let is_interval = matches!(schedule, Key::FixedRate | Key::FixedDelay);
        for Setting { key, name, .. } in &self.settings {
            let message = match key {
                _ if key.role() == Role::Schedule => format!(
                    "{key} can't share an attribute with {schedule}; for two triggers, write `#[scheduled]` twice"
                ),
                Key::InitialDelay if schedule == Key::At => {
                    "`initial_delay` can't go with `at`, which already says when to run; remove one"
                        .to_owned()
                }
                Key::InitialDelay if !is_interval => {
                    format!("`initial_delay` can't go with {schedule}; use `start` to put it off")
                }
                Key::Window | Key::Days if !is_interval => format!(
                    "{key} goes with `fixed_rate` or `fixed_delay` only; use a `calendar` to confine {schedule}"
                ),
                Key::Anchor if schedule != Key::FixedRate => format!(
                    "`anchor` goes with `fixed_rate` only; use `start` to put off {schedule}"
                ),
                Key::Dialect if schedule != Key::Cron => {
                    "`dialect` goes with `cron` only; remove it".to_owned()
                }
                _ => continue,
            };
            errors.on(name, message);
        }
    }
}

/// Checks `max_concurrent` against `overlap`, and returns the two as far as they are literals.
fn check_concurrency(settings: &[Setting], errors: &mut Errors) -> Policy {
    let policy = Policy {
        overlap: fixed(settings, Key::Overlap),
        // Zero has been reported with the literal.
        max_concurrent: fixed(settings, Key::MaxConcurrent).filter(|most| *most > 0),
        ..Policy::DEFAULT
    };
    if let (Err(message), Some(most)) = (policy.check(), find(settings, Key::MaxConcurrent)) {
        errors.on(&most.value, message);
    }
    policy
}

fn add(settings: &mut Vec<Setting>, setting: Setting, errors: &mut Errors) {
    let key = setting.key;
    if key.is_repeatable() || find(settings, key).is_none() {
        return settings.push(setting);
    }
    let advice = match key.role() {
        Role::Schedule => "for two triggers, write `#[scheduled]` twice",
        Role::Job => "it holds for the whole job, so give it once",
        Role::Trigger | Role::Handler => "remove one",
    };
    errors.on(setting.name, format!("{key} is given twice; {advice}"));
}
