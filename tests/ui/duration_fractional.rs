use scheduler_runtime::scheduled;

#[scheduled(fixed_rate = 1.5)]
async fn tick() {}

fn main() {}
