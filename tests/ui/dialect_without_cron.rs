use scheduler_runtime::scheduled;

#[scheduled(fixed_rate = "5s", dialect = "quartz")]
async fn tick() {}

fn main() {}
