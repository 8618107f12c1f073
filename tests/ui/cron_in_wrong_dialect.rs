use scheduler_runtime::scheduled;

#[scheduled(cron = "0 0 12 * * *", dialect = "unix")]
async fn tick() {}

fn main() {}
