use scheduler_runtime::scheduled;

#[scheduled(cron = "0 0 9 * * *")]
#[scheduled(zone = "Europe/Berlin")]
async fn tick() {}

fn main() {}
