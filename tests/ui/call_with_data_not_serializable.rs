use scheduler_runtime::{Data, Job, job};

#[derive(serde::Deserialize)]
struct Welcome;

#[job]
async fn welcome(Data(_mail): Data<Welcome>) {}

fn main() {
    _ = Job::call(welcome, Welcome);
}
