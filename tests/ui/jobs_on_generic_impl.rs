use scheduler_runtime::{jobs, scheduled};

struct Meter<T>(T);

#[jobs]
impl<T> Meter<T> {
    #[scheduled(fixed_rate = "5s")]
    async fn tick(&self) {}
}

fn main() {}
