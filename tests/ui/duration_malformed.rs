use scheduler_runtime::scheduled;

#[scheduled(fixed_rate = "soon")]
async fn tick() {}

fn main() {}
