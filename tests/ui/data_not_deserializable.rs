use scheduler_runtime::{Data, job};

#[job]
async fn remind(_data: Data<Reminder>) {}

struct Reminder;

fn main() {}
