use scheduler_runtime::scheduled;

#[scheduled(fixed_rate = "5s")]
async fn count() -> Result<u32, std::io::Error> {
    Ok(1)
}

fn main() {}
