use scheduler_runtime::scheduled;

#[scheduled(fixed_rate = "5s")]
fn count() -> u32 {
    1
}

fn main() {}
