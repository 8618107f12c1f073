use scheduler_runtime::scheduled;

#[scheduled(cron = "0 * * * * *", window = "09:00-17:00")]
async fn tick() {}

fn main() {}
