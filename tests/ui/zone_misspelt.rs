use scheduler_runtime::scheduled;

#[scheduled(cron = "0 0 9 * * *", zone = "Europe/Berln")]
async fn tick() {}

fn main() {}
