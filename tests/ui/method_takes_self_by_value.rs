use scheduler_runtime::{jobs, scheduled};

struct Meter;

#[jobs]
impl Meter {
    #[scheduled(fixed_rate = "5s")]
    async fn tick(self) {}
}

fn main() {}
