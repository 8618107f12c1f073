use scheduler_runtime::scheduled;

struct Meter;

impl Meter {
    #[scheduled(fixed_rate = "5s")]
    async fn tick() {}
}

fn main() {}
