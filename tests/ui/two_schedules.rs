use scheduler_runtime::scheduled;

#[scheduled(fixed_rate = "5s", cron = "0 0 9 * * *")]
async fn tick() {}

fn main() {}
