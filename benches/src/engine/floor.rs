//! The floor: two threads that wake each second and call half of the boxed jobs each.

use std::thread;

use crate::clock::{self, Micros};
use crate::plan::Plan;
use crate::tally;

type Job = Box<dyn Fn(Micros) + Send>;

pub fn register(plan: &Plan) {
    for half in [0..plan.jobs / 2, plan.jobs / 2..plan.jobs] {
        let bodies = half.map(|index| plan.body(index));
        let jobs: Vec<_> =
            bodies.map(|body| Box::new(move |slot| body.call(slot)) as Job).collect();
        thread::spawn(move || {
            jobs.iter().for_each(|_| tally::note_parked());
            loop {
                let slot = clock::second_after(clock::now());
                clock::block_until(slot);
                jobs.iter().for_each(|job| job(slot));
            }
        });
    }
}
