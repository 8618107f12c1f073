use scheduler_runtime::{Data, Job, job};

#[job]
async fn twice(Data(_one): Data<u8>, Data(_other): Data<u64>) {}

fn main() {
    _ = Job::call("welcome", 42);
    _ = Job::call(twice, 42);
}
