//! A library of jobs, for the programs that link it and forget to.

use scheduler_runtime::{Scheduler, scheduled};

#[scheduled(initial_delay = 0)]
async fn in_library(scheduler: Scheduler) {
    println!("the library's job ran");
    scheduler.begin_shutdown();
}
