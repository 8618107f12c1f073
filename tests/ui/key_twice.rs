use scheduler_runtime::scheduled;

#[scheduled(fixed_rate = "5s", jitter = "1s", jitter = "2s")]
async fn tick() {}

fn main() {}
