//! The keys `limit`, `limit_by` and `priority`, and the bound on an `#[async_task]`.

use std::time::Duration;

use scheduler_runtime::serde_json::json;
use scheduler_runtime::{Job, Limit, SchedulerBuilder, async_task, job, scheduled};
use tokio::time::Instant;

use crate::harness::{Running, builder, problems, sleep};

fn with_limits(builder: SchedulerBuilder) -> SchedulerBuilder {
    builder.limit(Limit::new("cpu").concurrency(1)).limit(Limit::new("tenant").concurrency(1))
}

mod declared {
    use super::*;

    const URGENT: i32 = 5;

    #[scheduled(initial_delay = "1s", limit = "cpu")]
    async fn first() {
        sleep(10).await;
    }

    #[scheduled(initial_delay = "2s", limit = "${pool}", priority = -1)]
    async fn low() {
        sleep(10).await;
    }

    #[scheduled(initial_delay = "3s", limit = "cpu", limit_by = ("tenant", 42), priority = URGENT)]
    async fn high() {
        sleep(10).await;
    }

    #[tokio::test(start_paused = true)]
    async fn jobs_share_a_limit_and_start_by_priority() {
        let builder = with_limits(builder(module_path!(), &[("pool", "cpu")]));
        let running = Running::start(builder).await.pass(60).await;
        assert_eq!(["first", "high", "low"].map(|job| running.seconds(job)), [[1], [11], [21]]);
        let policies = json!({"priority": 5, "limit": "cpu", "limit_by": {"tenant": "42"}});
        assert_eq!(json!(running.info("high").await.policies()), policies);
    }

    #[tokio::test(start_paused = true)]
    async fn a_limit_that_is_not_declared_is_refused_by_name() {
        let problems = problems(with_limits(builder(module_path!(), &[("pool", "gpu")]))).await;
        assert!(matches!(&problems[..], [one] if one.contains("no limit \"gpu\"")), "{problems:?}");
    }
}

mod handler {
    use super::*;

    #[job(limit = "cpu", limit_by = ("tenant", "nobody"), priority = 3)]
    async fn render() {}

    #[tokio::test(start_paused = true)]
    async fn a_job_adds_to_its_handlers_limits_and_may_give_its_own_key() {
        let job = Job::for_handler("a", "render").limit_by("tenant", "acme");
        let running = Running::start(with_limits(builder(module_path!(), &[])).job(job)).await;
        let policies = json!({"priority": 3, "limit": "cpu", "limit_by": {"tenant": "acme"}});
        assert_eq!(json!(running.info("a").await.policies()), policies);
    }
}

mod tasks {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;

    use futures::FutureExt;
    use futures::future::join_all;

    use super::*;

    #[async_task(max_concurrent = 2)]
    async fn resize(panics: bool) -> Instant {
        let started = Instant::now();
        sleep(10).await;
        assert!(!panics);
        started
    }

    #[tokio::test(start_paused = true)]
    async fn calls_past_the_bound_wait_in_order_and_a_panic_frees_its_place() {
        let began = Instant::now();
        let panicking = std::panic::AssertUnwindSafe(resize(true)).catch_unwind();
        let starts = join_all([false; 4].map(resize)).await;
        assert_eq!(
            starts.iter().map(|at| (*at - began).as_secs()).collect::<Vec<_>>(),
            [0, 10, 10, 20]
        );
        assert!(panicking.await.is_err());
    }

    const ONE: usize = 1;
    static INSIDE: AtomicUsize = AtomicUsize::new(0);

    #[async_task(max_concurrent = ONE)]
    fn compress() -> usize {
        let others = INSIDE.fetch_add(1, SeqCst);
        std::thread::sleep(Duration::from_millis(5));
        INSIDE.fetch_sub(1, SeqCst);
        others
    }

    #[tokio::test]
    async fn a_plain_function_is_bounded_too() {
        assert_eq!(join_all([(); 8].map(|()| compress())).await, [0; 8]);
    }
}
