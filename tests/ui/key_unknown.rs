use scheduler_runtime::scheduled;

#[scheduled(fixed_rate = "5s", weight = 1)]
async fn tick() {}

fn main() {}
