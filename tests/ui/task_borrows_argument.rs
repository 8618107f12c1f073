use scheduler_runtime::async_task;

#[async_task]
async fn greet(_name: &str, _title: Option<&str>) {}

fn main() {}
