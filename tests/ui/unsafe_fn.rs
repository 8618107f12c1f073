use scheduler_runtime::scheduled;

#[scheduled(fixed_rate = "5s")]
async unsafe fn tick() {}

fn main() {}
