use scheduler_runtime::scheduled;

#[scheduled(cron = "0 0 12 ? * 2")]
async fn tick() {}

fn main() {}
