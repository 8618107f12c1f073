use scheduler_runtime::scheduled;

#[scheduled(fixed_rate = "5s", overlap = "skip", max_concurrent = 2)]
async fn tick() {}

fn main() {}
