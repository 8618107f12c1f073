use scheduler_runtime::scheduled;

#[scheduled(at = "31/01/2030")]
async fn tick() {}

fn main() {}
