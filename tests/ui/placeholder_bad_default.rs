use scheduler_runtime::scheduled;

#[scheduled(fixed_rate = "${poll.period:soon}")]
async fn tick() {}

fn main() {}
