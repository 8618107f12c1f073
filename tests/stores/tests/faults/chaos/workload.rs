use scheduler_runtime::chrono::Utc;
use scheduler_store_tests::protocol::{Manner, Plan, When};

use super::dice::Dice;
use crate::harness::ms;

/// None allows overlap, and most have runs that are longer than their period.
pub fn recurring() -> Vec<Plan> {
    let cron = || When::Cron { expression: "* * * * * *".into(), max_runs: None };
    let two_triggers = vec![cron(), When::Rate(ms(700))];
    vec![
        Plan::new("quick-rate", When::Rate(ms(200))),
        Plan::new("slow-rate", When::Rate(ms(500))).lasting(ms(2000)).manner(Manner::Blocking),
        Plan::new("slow-cron", cron()).lasting(ms(1300)).manner(Manner::Deaf),
        Plan::new("retried-cron", cron()).lasting(ms(200)).failing(1, ms(200)),
        Plan { triggers: two_triggers, ..Plan::new("two-triggers", cron()) }.lasting(ms(600)),
    ]
}

/// The long ones are still going on their new node when a frozen one thaws and reports.
pub fn one_shot(id: String, dice: &mut Dice) -> Plan {
    let length = match dice.below(4) {
        0 => dice.millis(1500..3000),
        1 => dice.millis(100..600),
        _ => dice.millis(0..20),
    };
    let manner = [Manner::Polite, Manner::Deaf, Manner::Blocking, Manner::Blocking][dice.below(4)];
    let failures = if length < ms(1000) { [0, 0, 0, 1, 2][dice.below(5)] } else { 0 };
    let plan = Plan::new(id, When::At(Utc::now() + dice.millis(0..500)));
    plan.lasting(length).manner(manner).failing(failures, ms(100))
}
