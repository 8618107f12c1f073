use scheduler_runtime::{Data, Job, job};

#[job]
async fn welcome(Data(_user): Data<u64>) {}

#[job]
async fn sweep() {}

fn main() {
    _ = Job::call(welcome, "Ada");
    _ = Job::call(sweep, 42);
}
