use scheduler_runtime::scheduled;

#[scheduled(fixed_rate = "${poll.period")]
async fn tick() {}

fn main() {}
