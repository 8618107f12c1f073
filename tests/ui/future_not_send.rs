use scheduler_runtime::scheduled;

#[scheduled(fixed_rate = "5s")]
async fn tick() {
    let shared = std::rc::Rc::new(1);
    tokio::task::yield_now().await;
    drop(shared);
}

fn main() {}
