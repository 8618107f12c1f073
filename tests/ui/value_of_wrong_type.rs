use scheduler_runtime::scheduled;

#[scheduled(fixed_rate = PERIOD)]
async fn tick() {}

const PERIOD: f64 = 1.5;

fn main() {}
