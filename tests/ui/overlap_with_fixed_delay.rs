use scheduler_runtime::scheduled;

#[scheduled(fixed_delay = "5s", overlap = "allow")]
async fn first() {}

#[scheduled(fixed_delay = "5s", max_concurrent = 2)]
async fn second() {}

fn main() {}
