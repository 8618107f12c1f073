use scheduler_runtime::scheduled;

#[scheduled(fixed_rate = 0)]
async fn first() {}

#[scheduled(fixed_delay = -5)]
async fn second() {}

#[scheduled(initial_delay = "40000d")]
async fn third() {}

fn main() {}
