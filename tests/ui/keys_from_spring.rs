use scheduler_runtime::scheduled;

#[scheduled(fixedRate = 5000, initialDelay = 1000)]
async fn first() {}

#[scheduled(fixedDelayString = "PT5S")]
async fn second() {}

#[scheduled(cron = "0 0 9 * * *", timezone = "UTC")]
async fn third() {}

#[scheduled(fixed_rate = 5, timeUnit = SECONDS)]
async fn fourth() {}

fn main() {}
