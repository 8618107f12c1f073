use scheduler_runtime::scheduled;

#[scheduled(fixed_rate = "5s", start = "2030-06-01", end = "2030-01-01")]
async fn tick() {}

fn main() {}
