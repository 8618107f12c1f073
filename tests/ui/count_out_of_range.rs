use scheduler_runtime::scheduled;

#[scheduled(fixed_rate = "5s", max_runs = 0, max_concurrent = 0, max_catch_up = 0, retries = -1)]
async fn tick() {}

fn main() {}
