use scheduler_runtime::chrono::Utc;
use scheduler_store_tests::protocol::{Manner, Order, Plan, StepKind, StepPlan, When, Work};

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
    match dice.below(16) {
        0 | 1 => return plan.with_steps(steps(dice)),
        2 => return plan.with_steps(fan_out(dice)),
        3 => return plan.with_steps(signal(dice)),
        _ => {}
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
            steps.push(StepPlan { name, work, ..StepPlan::default() });
        }
        before = names;
    }
    steps
}

/// Now and then it has no items. They last long enough for faults to find them going, but only one is ever long, so
/// that it takes little longer than a job.
fn fan_out(dice: &mut Dice) -> [StepPlan; 3] {
    // The items share their step's handler, which is on a thread or isn't.
    let (count, shared) = (dice.below(10), manner(dice));
    let item = |index| {
        let work = work(index == 0, dice);
        Work { length: work.length + dice.millis(0..200), manner: shared, ..work }
    };
    let items = (0..count).map(item).collect();
    let mut steps = StepPlan::map_reduce(items, 2 + dice.below(3) as u32);
    steps.iter_mut().for_each(|step| step.work.manner = manner(dice));
    steps[1].work.manner = shared;
    steps
}

/// `send` signals `wait`, which begins after `first`. So the signal may come before its step, during it, about when
/// it times out, or after the run's other steps have ended.
fn signal(dice: &mut Dice) -> [StepPlan; 4] {
    let mut step = |name: &str, millis| {
        let work = Work { manner: manner(dice), length: dice.millis(millis), ..Work::default() };
        StepPlan { name: name.into(), work, ..StepPlan::default() }
    };
    let (first, mut send, mut last) =
        (step("first", 0..300), step("send", 0..1000), step("last", 0..20));
    (send.work.signals, last.work.follows) = (Some("wait".into()), Some("wait".into()));
    // Even the long one has to end, as its sender may be given up.
    let timeout = if dice.below(4) == 0 { ms(10_000) } else { dice.millis(50..500) };
    let wait = StepPlan { kind: StepKind::Signal { timeout }, ..StepPlan::new("wait", &["first"]) };
    [first, send, wait, last]
}

/// The long ones are still going on their new node when a frozen one thaws and reports.
fn work(may_be_long: bool, dice: &mut Dice) -> Work {
    let length = match dice.below(4) {
        0 if may_be_long => dice.millis(1500..3000),
        1 if may_be_long => dice.millis(100..600),
        _ => dice.millis(0..20),
    };
    let manner = manner(dice);
    let failures = if length < ms(1000) { [0, 0, 0, 1, 2][dice.below(5)] } else { 0 };
    Work { manner, length, failures, ..Work::default() }
}

fn manner(dice: &mut Dice) -> Manner {
    [Manner::Polite, Manner::Deaf, Manner::Blocking, Manner::Blocking][dice.below(4)]
}
