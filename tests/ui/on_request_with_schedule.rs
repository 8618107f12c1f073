use scheduler_runtime::scheduled;

#[scheduled(fixed_rate = "5s", on_request)]
async fn tick() {}

fn main() {}
