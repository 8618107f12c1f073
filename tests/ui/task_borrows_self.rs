use scheduler_runtime::async_task;

struct Meter;

impl Meter {
    #[async_task]
    async fn flush(&self) {}
}

fn main() {}
