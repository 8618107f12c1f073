//! `#[jobs]`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use scheduler_runtime::{Data, Job, JobContext, async_task, job, jobs, scheduled};

use crate::harness::{Running, builder, problems};

#[derive(Default)]
struct Meter<T> {
    ticks: T,
}

#[jobs]
impl Meter<AtomicU32> {
    const PERIOD: Duration = Duration::from_secs(2);

    #[scheduled(fixed_rate = Self::PERIOD)]
    async fn tick(&self) {
        self.add(1);
    }

    #[cfg_attr(test, scheduled(on_request))]
    async fn read(self: Arc<Self>, ctx: JobContext) {
        ctx.set_output(self.add(0));
    }

    #[job]
    fn wind(&self, ctx: JobContext, Data(ticks): Data<u32>) {
        ctx.set_output(self.add(ticks));
    }

    #[scheduled(initial_delay = "3s")]
    async fn without_self() {}

    #[cfg(not(test))]
    #[scheduled(on_request)]
    async fn absent(&self) {}

    #[async_task]
    async fn add_later(self: Arc<Self>, ticks: u32) -> u32 {
        self.add(ticks)
    }

    #[inline]
    fn add(&self, ticks: u32) -> u32 {
        self.ticks.fetch_add(ticks, Ordering::Relaxed) + ticks
    }
}

fn meter() -> Meter<AtomicU32> {
    Meter::default()
}

#[tokio::test(start_paused = true)]
async fn methods_share_the_value_in_the_state() {
    let running = Running::start(builder(module_path!(), &[]).state(meter())).await.pass(5).await;
    assert_eq!(running.seconds("tick"), [0, 2, 4]);
    assert_eq!(running.seconds("without_self"), [3]);
    assert_eq!(running.output("read").await, 3);
    assert!(running.scheduler.job("absent").await.unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn the_state_may_be_an_arc() {
    let meter = Arc::new(meter());
    Running::start(builder(module_path!(), &[]).state(meter.clone())).await.pass(5).await;
    assert_eq!(meter.add(0), 3);
}

#[tokio::test(start_paused = true)]
async fn a_plain_method_can_be_a_handler() {
    let running = Running::start(builder(module_path!(), &[]).state(meter())).await.pass(1).await;
    running.scheduler.remove("tick").await.unwrap();
    running.scheduler.add(Job::for_handler("ten", "wind").data(10)).await.unwrap();
    assert_eq!(running.output("ten").await, 11);
}

#[tokio::test(start_paused = true)]
async fn each_method_reports_a_missing_self() {
    let problems = problems(builder(module_path!(), &[])).await;
    assert_eq!(problems.len(), 3, "{problems:#?}");
    assert!(problems.iter().all(|problem| problem.contains("methods::Meter<")), "{problems:#?}");
}

#[tokio::test]
async fn methods_stay_callable() {
    let meter = Arc::new(meter());
    meter.tick().await;
    assert_eq!(meter.add_later(2).await, 3);
}
