use scheduler_runtime::scheduled;

#[scheduled(fixed_delay = "1h", anchor = "2030-01-07 08:00")]
async fn with_a_delay() {}

#[scheduled(fixed_rate = "14d", anchor = "Monday 08:00")]
async fn without_a_date() {}

#[scheduled(fixed_rate = "7d", anchor = "2027-03-28 02:30", zone = "Europe/Berlin")]
async fn in_a_gap() {}

fn main() {}
