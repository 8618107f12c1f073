use scheduler_runtime::job;

#[job(id = "welcome/42")]
async fn with_id() {}

#[job(retrys = 5)]
async fn misspelt() {}

#[job(timeout = "soon")]
async fn malformed() {}

#[job(overlap = "skip", max_concurrent = 2)]
async fn contradictory() {}

#[job(retries = 1, retries = 2)]
async fn twice() {}

fn main() {}
