use scheduler_runtime::scheduled;

#[scheduled(cron = "0 0 *")]
async fn tick() {}

fn main() {}
