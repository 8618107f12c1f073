use scheduler_runtime::{async_task, scheduled};

#[async_task]
#[scheduled(fixed_delay = "5s")]
async fn tick() {}

fn main() {}
