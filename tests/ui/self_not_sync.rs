use std::cell::Cell;

use scheduler_runtime::{jobs, scheduled};

struct Meter(Cell<u32>);

#[jobs]
impl Meter {
    #[scheduled(fixed_rate = "5s")]
    fn tick(&self) {
        self.0.set(1);
    }
}

fn main() {}
