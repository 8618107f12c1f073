use scheduler_runtime::scheduled;

#[scheduled(cron = "cron(30 2 * * ? *)")]
async fn from_aws() {}

#[scheduled(cron = "@every 1h")]
async fn from_go() {}

fn main() {}
