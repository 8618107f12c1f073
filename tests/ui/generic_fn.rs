use scheduler_runtime::scheduled;

#[scheduled(fixed_rate = "5s")]
async fn tick<T: Default>() {}

fn main() {}
