use scheduler_runtime::scheduled;

#[scheduled(fixed_rate = "5s", retries = 1)]
#[scheduled(cron = "0 0 9 * * *", retries = 2)]
async fn tick() {}

fn main() {}
