use scheduler_runtime::scheduled;

#[scheduled("0 0 * * * *")]
async fn tick() {}

fn main() {}
