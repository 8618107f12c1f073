use scheduler_runtime::{async_task, scheduled};

#[scheduled(fixed_rate = "1s", priority = "high")]
async fn word_for_priority() {}

#[scheduled(fixed_rate = "1s", limit_by = "tenant")]
async fn no_key() {}

#[async_task(max_concurrent = 0)]
async fn no_room() {}

#[async_task(max_concurrent = "${workers}")]
async fn placeholder() {}

fn main() {}
