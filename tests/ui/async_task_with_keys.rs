use scheduler_runtime::async_task;

#[async_task(fixed_rate = "5s")]
async fn tick() {}

fn main() {}
