use scheduler_runtime::scheduled;

#[scheduled(fixed_rte = "5s")]
async fn tick() {}

fn main() {}
