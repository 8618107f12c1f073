//! Checks a job and finds its first slots, before the engine is touched.

use std::sync::Arc;

use scheduler_core::internal::{Cursor, Now, Policy, Situation, TriggerParts, check_id, closest};
use scheduler_core::{Overlap, Trigger, Zone};
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::job::trigger_id;
use crate::backend::engine::Services;
use crate::backend::memory::orchestrator::Orchestrator;
use crate::handler::function::Callable;
use crate::handler::job::{HandlerRef, Job, Settings};
use crate::model::error::Error;
use crate::model::info::TriggerInfo;

const MAX_TRIGGERS: usize = 1024;

pub(crate) struct Prepared {
    pub id: SmolStr,
    pub(crate) handler: Arc<dyn Callable>,
    pub(crate) settings: Option<Arc<Settings>>,
    pub triggers: SmallVec<[PreparedTrigger; 1]>,
}

pub(crate) struct PreparedTrigger {
    pub trigger: Trigger,
    pub(crate) cursor: Cursor,
    /// Why it will never fire, though it is well formed. Whether that matters is for the caller.
    pub expired: Option<String>,
}

pub(crate) fn missing_state(type_name: &str) -> String {
    format!("it needs state of type `{type_name}`; give one to the builder's `.state(…)`")
}

impl Prepared {
    /// On failure, returns a sentence for each fault.
    pub fn new(job: Job, services: &Services, zone: Zone, now: Now) -> Result<Self, Vec<String>> {
        let Job { id, handler, triggers: given, settings, unfit_data } = job;
        check_id("job id", &id).map_err(|error| vec![error.to_string()])?;
        let Settings { group, policy, .. } = Settings::or_default(&settings);
        let mut faults = unfit_data.map_or_else(Vec::new, |fault| vec![fault]);
        if let Some(Err(error)) = group.as_ref().map(|group| check_id("group", group)) {
            faults.push(error.to_string());
        }
        if let Some(Err(fault)) = settings.as_ref().map(|_| policy.check()) {
            faults.push(fault);
        }

        let handler = match handler {
            HandlerRef::Own(handler) => {
                for type_name in handler.missing_state(&services.state) {
                    faults.push(missing_state(type_name));
                }
                Some(handler)
            }
            HandlerRef::Named(name) => {
                let handler = services.handlers.get(&name).map(|handler| handler.for_job());
                faults.extend(
                    handler.is_none().then(|| unknown_handler(&name, services.handlers.keys())),
                );
                handler
            }
            HandlerRef::Steps(steps) => Orchestrator::prepare(&steps, services, &mut faults),
        };

        let mut triggers = SmallVec::<[PreparedTrigger; 1]>::new();
        // A trigger keeps its default id when one before it is disabled.
        let enabled = given.into_iter().enumerate().filter(|(_, trigger)| !trigger.is_disabled());
        for (position, trigger) in enabled.take(MAX_TRIGGERS + 1) {
            match PreparedTrigger::new(trigger, position, &id, policy, zone, now) {
                Ok(new) if triggers.iter().any(|old| old.id() == new.id()) => {
                    faults.push(format!("two triggers have the id {:?}", new.id()));
                }
                Ok(new) => triggers.push(new),
                Err(fault) => faults.push(fault),
            }
        }
        if let Err(fault) = check_trigger_count(triggers.len()) {
            faults.push(fault);
        }
        match handler {
            Some(handler) if faults.is_empty() => Ok(Self { id, handler, settings, triggers }),
            _ => Err(faults.into_iter().map(|fault| format!("job {id:?}: {fault}")).collect()),
        }
    }

    /// For a declared job, which must still start next year.
    pub fn warn_of_expired(&self) {
        for trigger in &self.triggers {
            if let Some(why) = &trigger.expired {
                let (job, trigger) = (self.id.as_str(), trigger.id());
                tracing::warn!(job, trigger, "the trigger will not fire: {why}");
            }
        }
    }

    /// Refuses a trigger that will never fire, unless it is one that the job has already.
    #[inline]
    pub(crate) fn check_triggers(&self, is_kept: impl Fn(&Trigger) -> bool) -> Result<(), Error> {
        let mut added = self.triggers.iter().filter(|new| !is_kept(&new.trigger));
        added
            .try_for_each(|new| new.check_not_expired())
            .map_err(|fault| Error::invalid(format!("job {:?}: {fault}", self.id)))
    }
}

pub(crate) fn check_trigger_count(count: usize) -> Result<(), String> {
    if count > MAX_TRIGGERS {
        Err(format!("a job has {MAX_TRIGGERS} triggers at most"))
    } else {
        Ok(())
    }
}

pub(crate) fn unknown_handler<'a>(name: &str, known: impl Iterator<Item = &'a SmolStr>) -> String {
    match closest(name, known.map(SmolStr::as_str)) {
        Some(near) => format!("there is no handler {name:?}; did you mean {near:?}?"),
        None => format!(
            "there is no handler {name:?}; name one with `#[job]` or the builder's `.handler(…)`"
        ),
    }
}

impl PreparedTrigger {
    #[inline(always)]
    pub(crate) fn new(
        mut trigger: Trigger,
        position: usize,
        job: &str,
        policy: &Policy,
        zone: Zone,
        now: Now,
    ) -> Result<Self, String> {
        if position > 0 && trigger.given_id().is_none() {
            trigger = trigger.id(position.to_string());
        }
        let refuse =
            |why: &dyn std::fmt::Display| format!("trigger {:?}: {why}", trigger_id(&trigger));
        if trigger.is_fixed_delay() && policy.chosen_overlap() == Some(Overlap::Allow) {
            return Err(refuse(
                &"a fixed delay waits for each run to end, so its runs can't overlap; use a fixed rate",
            ));
        }
        let (cursor, expired) =
            match Cursor::start(&Situation { trigger: &trigger, job, default_zone: zone, now }) {
                Ok(cursor) => (cursor, None),
                Err(_) if trigger.is_disabled() => (Cursor::ENDED, None),
                Err(error) if error.is_expired() => (Cursor::ENDED, Some(error.to_string())),
                Err(error) => return Err(refuse(&error)),
            };
        Ok(Self { trigger, cursor, expired })
    }

    /// The trigger as a job would show it, if it were added now.
    pub fn preview(trigger: Trigger, zone: Zone, now: Now) -> Result<TriggerInfo, Error> {
        let new = Self::new(trigger, 0, "", &Policy::DEFAULT, zone, now).map_err(Error::invalid)?;
        new.check_not_expired().map_err(Error::invalid)?;
        Ok(TriggerInfo {
            id: new.id().into(),
            job_id: SmolStr::default(),
            default_zone: zone,
            cursor: Some(new.cursor),
            seen_at: now,
            trigger: new.trigger,
        })
    }

    pub fn id(&self) -> &str {
        trigger_id(&self.trigger)
    }

    pub fn expire(&mut self, why: String) {
        (self.cursor, self.expired) = (Cursor::ENDED, Some(why));
    }

    #[inline]
    pub(crate) fn check_not_expired(&self) -> Result<(), String> {
        self.expired.as_ref().map_or(Ok(()), |why| Err(format!("trigger {:?}: {why}", self.id())))
    }
}
