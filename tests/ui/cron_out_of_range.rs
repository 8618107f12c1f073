use scheduler_runtime::scheduled;

#[scheduled(cron = "0 0 25 * * *")]
async fn tick() {}

fn main() {}
