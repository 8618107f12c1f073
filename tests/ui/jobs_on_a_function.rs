use scheduler_runtime::jobs;

#[jobs]
async fn tick() {}

fn main() {}
