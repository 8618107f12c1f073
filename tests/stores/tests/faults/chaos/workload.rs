use scheduler_runtime::chrono::Utc;
use scheduler_store_tests::protocol::{Manner, Order, Plan, StepPlan, When, Work};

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
        Plan::new("recurring-workflow", When::Rate(ms(500))).with_steps([
            StepPlan::new("first", &[]),
            StepPlan::new("left", &["first"]),
            StepPlan::new("right", &["first"]),
            StepPlan::new("join", &["left", "right"]),
        ]),
    ]
}

/// A run for each minute that kills its process.
pub fn poison(seconds: u64) -> Vec<Plan> {
    let plan = |at| Plan::new(format!("poison-{at}"), When::At(Utc::now() + ms(1000 * at)));
    (0..seconds.max(1)).step_by(60).map(|second| plan(second).aborting()).collect()
}

/// Adds a one-shot, and as often enqueues a run, of which half are delayed. Some have limits, a
/// priority or a credit to add.
pub fn order(id: String, dice: &mut Dice) -> Order {
    let mut plan = one_shot(id, dice);
    plan.priority = [0, 0, 0, 1, -1][dice.below(5)];
    if plan.steps.is_empty() {
        plan.work.tenant = (dice.below(4) == 0).then(|| ["a", "a", "b", "c"][dice.below(4)].into());
        plan.work.credits = dice.below(3) == 0;
    }
    if dice.below(2) == 0 {
        return Order::Add(vec![plan]);
    }
    if dice.below(2) == 0 {
        plan.triggers.clear();
    }
    let is_plain = plan.steps.is_empty();
    match dice.below(3) {
        0 if is_plain && plan.work.manner != Manner::Blocking => plan.id.clear(),
        // All the nodes use these ids, again and again.
        1 if is_plain && !plan.work.credits => plan.id = format!("shared-{}", dice.below(4)),
        _ => {}
    }
    Order::Enqueue(vec![plan])
}

fn one_shot(id: String, dice: &mut Dice) -> Plan {
    let plan = Plan::new(id, When::At(Utc::now() + dice.millis(0..500)));
    if dice.below(8) == 0 {
        return plan.with_steps(steps(dice));
    }
    let work = work(true, dice);
    let failures = work.failures;
    Plan { work, ..plan }.failing(failures, ms(100))
}

/// Three layers, in which each step waits for some of the layer before. Only the middle one has
/// long steps, so that a workflow takes little longer than a job.
fn steps(dice: &mut Dice) -> Vec<StepPlan> {
    let (mut steps, mut before) = (Vec::new(), Vec::new());
    for (layer, least) in [("first", 1), ("middle", 2), ("last", 1)] {
        let names = Vec::from_iter((0..least + dice.below(2)).map(|n| format!("{layer}-{n}")));
        for name in names.iter().cloned() {
            dice.shuffle(&mut before);
            let after = before.iter().take(1 + dice.below(4)).cloned().collect();
            let work = Work { after, ..work(layer == "middle", dice) };
            steps.push(StepPlan { name, handler: None, work });
        }
        before = names;
    }
    steps
}

/// The long ones are still going on their new node when a frozen one thaws and reports.
fn work(may_be_long: bool, dice: &mut Dice) -> Work {
    let length = match dice.below(4) {
        0 if may_be_long => dice.millis(1500..3000),
        1 if may_be_long => dice.millis(100..600),
        _ => dice.millis(0..20),
    };
    let manner = [Manner::Polite, Manner::Deaf, Manner::Blocking, Manner::Blocking][dice.below(4)];
    let failures = if length < ms(1000) { [0, 0, 0, 1, 2][dice.below(5)] } else { 0 };
    Work { manner, length, failures, ..Work::default() }
}
