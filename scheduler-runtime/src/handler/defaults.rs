//! A handler's defaults, and how a job's own settings are laid over them.

use std::sync::Arc;

use scheduler_core::Overlap;
use scheduler_core::internal::Policy;

use crate::model::settings::Settings;

/// Makes a flag of each key, and the functions that take the keys without a flag from the defaults.
macro_rules! keys {
    (policies: $($policy_flag:ident $policy:ident),*; others: $($flag:ident $field:ident),*;) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Bit { $($policy_flag,)* $($flag,)* }

        bitflags::bitflags! {
            /// Some of the settings that a handler can have defaults for.
            #[derive(Clone, Copy)]
            pub(crate) struct Keys: u32 {
                $(const $policy_flag = 1 << Bit::$policy_flag as u32;)*
                $(const $flag = 1 << Bit::$flag as u32;)*
                const POLICIES = 0 $(| Self::$policy_flag.bits())*;
            }
        }

        fn merge_policy(own: &Policy, given: Keys, defaults: &Policy) -> Policy {
            let source = |key| if given.contains(key) { own } else { defaults };
            let limits = own.limits.over(&defaults.limits);
            Policy { limits, $($policy: Clone::clone(&source(Keys::$policy_flag).$policy)),* }
        }

        fn fill_others(own: &mut Settings, given: Keys, defaults: &Settings) {
            $(if !given.contains(Keys::$flag) {
                own.$field.clone_from(&defaults.$field);
            })*
        }
    };
}

keys! {
    policies: OVERLAP overlap, MAX_CONCURRENT max_concurrent, MISFIRE misfire,
        MISFIRE_GRACE misfire_grace, MAX_CATCH_UP max_catch_up, TIMEOUT timeout, RETRIES retries,
        BACKOFF backoff, MAX_BACKOFF max_backoff, RECOVERY recovery, PRIORITY priority,
        MAX_QUEUED max_queued, ON_FAILURE on_failure, EXPECT_SUCCESS_WITHIN expect_success_within;
    others: GROUP group, SCOPE scope, DATA data;
}

impl Keys {
    /// The policies that a step has.
    const OF_STEP: Self = Self::TIMEOUT
        .union(Self::RETRIES)
        .union(Self::BACKOFF)
        .union(Self::MAX_BACKOFF)
        .union(Self::PRIORITY);
}

/// The settings of a job that names the handler and sets nothing itself. They are valid.
#[derive(Clone)]
pub(crate) struct Defaults(Arc<Settings>);

impl Defaults {
    /// `None` if they are the built-in ones.
    pub fn new(settings: Arc<Settings>) -> Option<Self> {
        (*settings != *Settings::or_default(&None)).then_some(Self(settings))
    }

    pub fn settings(&self) -> &Settings {
        &self.0
    }

    /// Fills in all of a job's settings but those in `given`.
    pub fn fill(&self, settings: &mut Option<Arc<Settings>>, given: Keys) {
        let Some(settings) = settings else {
            *settings = Some(Arc::clone(&self.0));
            return;
        };
        let own = Arc::make_mut(settings);
        fill_others(own, given, &self.0);
        own.policy = merge_policy(&own.policy, given, &self.0.policy);
        // Where these two contradict each other, the one that the job didn't set gives way.
        if let Policy { overlap: Some(overlap), max_concurrent: Some(2..), .. } = own.policy
            && overlap != Overlap::Allow
        {
            if !given.contains(Keys::MAX_CONCURRENT) {
                own.policy.max_concurrent = None;
            } else if !given.contains(Keys::OVERLAP) {
                own.policy.overlap = None;
            }
        }
    }

    /// Fills in all of a step's policies but those in `given`.
    pub fn fill_step(&self, policy: &mut Policy, given: Keys) {
        *policy = merge_policy(policy, given | !Keys::OF_STEP, &self.0.policy);
    }
}
