use scheduler_runtime::job;

#[job(cron = "0 0 9 * * *")]
async fn tick() {}

fn main() {}
