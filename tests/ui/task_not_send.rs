use scheduler_runtime::async_task;

#[async_task]
async fn count() {
    let shared = std::rc::Rc::new(1);
    tokio::task::yield_now().await;
    drop(shared);
}

fn main() {}
