use scheduler_runtime::scheduled;

#[scheduled(cron = "0 0 9 * * *", initial_delay = "5s")]
async fn first() {}

#[scheduled(at = "2030-01-01", initial_delay = "5s")]
async fn second() {}

fn main() {}
