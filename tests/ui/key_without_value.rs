use scheduler_runtime::scheduled;

#[scheduled(fixed_rate = "5s", retries)]
async fn tick() {}

fn main() {}
