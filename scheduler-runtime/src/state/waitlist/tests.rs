//! The waitlist against a model that keeps every start, and looks at every waiter.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use scheduler_core::internal::LimitKeys;

use super::*;

const PERMITS: usize = 4;
const NAMES: [&str; 2] = ["a", "b"];

#[derive(Clone, Debug)]
enum Operation {
    Join(Lane),
    Leave(usize),
    Serve,
    End(usize),
    Pass(Micros),
    Set(Limit),
}

#[derive(Default)]
struct Model {
    limits: HashMap<String, Limit>,
    waiting: Vec<(Lane, u64)>,
    running: Vec<Lane>,
    starts: Vec<(Micros, Lane)>,
}

impl Model {
    fn could_start(&self, lane: &Lane, now: Micros) -> bool {
        let has_room = |key: &LimitKey| {
            let limit = &self.limits[key.limit.as_str()];
            let running = self.running.iter().filter(|own| own.limits.contains(key)).count();
            let under_rate = |(most, period): (u32, Duration)| {
                let counts = |(at, own): &&(Micros, Lane)| {
                    own.limits.contains(key) && at + period.as_micros() as i64 > now
                };
                self.starts.iter().filter(counts).count() < most as usize
            };
            limit.max_concurrent().is_none_or(|most| running < most as usize)
                && limit.max_rate().is_none_or(under_rate)
        };
        self.running.len() < PERMITS && lane.limits.iter().all(has_room)
    }
}

/// Only "b" has a rate, and its period stays, as starts that were forgotten can't count again.
fn limit(name: usize, runs: u32, starts: u32) -> Limit {
    let limit = Limit::new(NAMES[name]).concurrency(runs);
    if name == 1 { limit.rate(starts, Duration::from_millis(10)) } else { limit }
}

fn operations() -> impl Strategy<Value = Vec<Operation>> {
    let keys = prop::collection::vec((0..2_usize, prop::option::of(0..2)), 0..3);
    let lane = (-1..2, keys).prop_map(|(priority, keys)| {
        let mut limits = LimitKeys::NONE;
        keys.into_iter().for_each(|(name, key)| {
            limits.add(NAMES[name], key.map(|own: i32| own.to_string()).as_deref())
        });
        Lane { handler: SmolStr::default(), priority, limits }
    });
    let operation = prop_oneof![
        5 => lane.prop_map(Operation::Join),
        1 => any::<usize>().prop_map(Operation::Leave),
        5 => Just(Operation::Serve),
        3 => any::<usize>().prop_map(Operation::End),
        2 => (0..8_i64).prop_map(|millis| Operation::Pass(millis * 1_000)),
        1 => (0..2_usize, 0..4_u32, 0..4_u32).prop_map(|(name, runs, starts)| Operation::Set(limit(name, runs, starts))),
    ];
    prop::collection::vec(operation, 0..120)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..Config::with_cases(400) })]

    #[test]
    fn the_first_waiter_has_room_and_the_highest_priority_and_nothing_is_left_behind(operations in operations()) {
        let (mut waitlist, mut model, mut now) = (Waitlist::new(PERMITS), Model::default(), 0);
        for operation in [0, 1].map(|name| Operation::Set(limit(name, 2, 2))).into_iter().chain(operations) {
            match operation {
                Operation::Join(lane) => model.waiting.push((lane.clone(), waitlist.join(&lane, ()))),
                Operation::Leave(at) if !model.waiting.is_empty() => {
                    let (lane, number) = model.waiting.remove(at % model.waiting.len());
                    waitlist.leave(&lane, number, now);
                }
                Operation::Serve => if let Some((first, ())) = waitlist.first(now) {
                    let at = model.waiting.iter().position(|own| own.1 == first).unwrap();
                    let (lane, number) = model.waiting.remove(at);
                    prop_assert_eq!(waitlist.serve_first(1, now), 1);
                    waitlist.leave(&lane, number, now);
                    model.starts.push((now, lane.clone()));
                    model.running.push(lane);
                },
                Operation::End(at) if !model.running.is_empty() => {
                    waitlist.release(1, &model.running.remove(at % model.running.len()).limits, now);
                }
                Operation::Pass(length) => {
                    now += length;
                    waitlist.pass_time(now);
                }
                Operation::Set(limit) => {
                    model.limits.insert(limit.name().into(), limit.clone());
                    waitlist.set_limit(limit, now);
                }
                Operation::Leave(_) | Operation::End(_) => {}
            }
            let able = Vec::from_iter(model.waiting.iter().filter(|own| model.could_start(&own.0, now)));
            let first = waitlist.first(now).map(|(first, ())| model.waiting.iter().find(|own| own.1 == first).unwrap());
            prop_assert_eq!(first.map(|own| own.0.priority), able.iter().map(|own| own.0.priority).max());
            if let Some(first) = first {
                prop_assert_eq!(able.iter().find(|own| own.0 == first.0), Some(&first));
            }
        }
        model.waiting.iter().for_each(|(lane, number)| _ = waitlist.leave(lane, *number, now));
        model.running.iter().for_each(|lane| waitlist.release(1, &lane.limits, now));
        waitlist.pass_time(now + 10_000);
        let Waitlist { free, keys, timers, lanes, ready, .. } = waitlist;
        prop_assert_eq!((free, keys.len(), timers.len(), lanes.len(), ready.len()), (PERMITS, 0, 0, 0, 0));
    }
}
