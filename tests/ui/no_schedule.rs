use scheduler_runtime::scheduled;

#[scheduled]
async fn bare() {}

#[scheduled(retries = 3)]
async fn policies_only() {}

fn main() {}
