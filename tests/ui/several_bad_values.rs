use scheduler_runtime::scheduled;

#[scheduled(
    fixed_rate = "5s",
    window = "nine to five",
    days = "1-5",
    overlap = "wait",
    misfire = "ignore",
    id = " "
)]
async fn tick() {}

fn main() {}
