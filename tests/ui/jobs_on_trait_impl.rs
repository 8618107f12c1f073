use scheduler_runtime::{jobs, scheduled};

struct Meter;

trait Tick {
    fn tick(&self);
}

#[jobs]
impl Tick for Meter {
    #[scheduled(fixed_rate = "5s")]
    fn tick(&self) {}
}

fn main() {}
