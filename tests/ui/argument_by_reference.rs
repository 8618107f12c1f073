use scheduler_runtime::{JobContext, scheduled};

#[scheduled(fixed_rate = "5s")]
async fn tick(_ctx: &JobContext) {}

fn main() {}
