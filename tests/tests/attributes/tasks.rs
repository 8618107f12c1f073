//! `#[async_task]` on a function with no schedule.

use std::error::Error;
use std::fmt::{Debug, Display, Write};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use futures::FutureExt;
use scheduler_runtime::{TaskHandle, async_task};
use tokio::time::Instant;
use tracing::field::Field;
use tracing::subscriber::DefaultGuard;
use tracing::{Span, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use crate::harness::{Notes, sleep};

/// Notes each event as its level, its span and its fields.
impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Notes {
    fn on_event(&self, event: &tracing::Event<'_>, context: Context<'_, S>) {
        let span = context.event_span(event).map_or("-", |span| span.name());
        let mut line = format!("{} {span}", event.metadata().level());
        event.record(&mut |_: &Field, value: &dyn Debug| write!(line, " | {value:?}").unwrap());
        self.add(line);
    }
}

fn capture_log() -> (Notes, DefaultGuard) {
    let log = Notes::default();
    (log.clone(), tracing::subscriber::set_default(tracing_subscriber::registry().with(log)))
}

#[async_task]
async fn double(number: u32) -> u32 {
    sleep(5).await;
    number * 2
}

#[async_task]
async fn note(notes: Notes) {
    sleep(1).await;
    notes.add("ran");
}

#[async_task]
async fn fail() -> anyhow::Result<()> {
    sleep(1).await;
    Err(anyhow::anyhow!("no luck").context("fetching"))
}

#[async_task]
async fn explode() -> ! {
    panic!("bang")
}

#[tokio::test(start_paused = true)]
async fn a_call_spawns_the_body_at_once() {
    let start = Instant::now();
    let (one, two): (TaskHandle<u32>, _) = (double(1), double(2));
    assert!(!one.is_finished());
    assert_eq!((one.await, two.await), (2, 4));
    assert_eq!(start.elapsed().as_secs(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_task_outlives_its_handle() {
    let notes = Notes::default();
    note(notes.clone());
    sleep(2).await;
    assert_eq!(notes.all(), ["ran"]);
}

#[tokio::test]
async fn a_plain_function_runs_off_the_async_thread() {
    #[async_task]
    fn which_thread() -> ThreadId {
        thread::current().id()
    }

    #[async_task]
    fn explode_plainly() {
        panic!("bang");
    }

    assert_ne!(which_thread().await, thread::current().id());
    let panic = AssertUnwindSafe(explode_plainly()).catch_unwind().await.unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"bang"));
}

#[tokio::test(start_paused = true)]
async fn an_awaited_failure_goes_to_the_awaiter_alone() {
    let (log, _guard) = capture_log();
    assert_eq!(fail().await.unwrap_err().to_string(), "fetching");
    let panic = AssertUnwindSafe(explode()).catch_unwind().await.unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"bang"));
    assert!(log.all().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_unawaited_error_is_logged_once_whichever_ends_first() {
    let line = r#"ERROR caller | a task failed, and nothing awaited it | "attributes::tasks::fail" | fetching: no luck"#;
    let (log, _guard) = capture_log();
    let (early, late) = tracing::info_span!("caller").in_scope(|| (fail(), fail()));
    drop(early);
    sleep(2).await;
    assert_eq!(log.all(), [line]);
    drop(late);
    assert_eq!(log.all(), [line, line]);
}

#[tokio::test(start_paused = true)]
async fn an_unawaited_panic_is_logged_and_a_success_is_not() {
    let (log, _guard) = capture_log();
    explode();
    double(1);
    sleep(10).await;
    let line = r#"ERROR - | a task panicked, and nothing awaited it | "attributes::tasks::explode" | bang"#;
    assert_eq!(log.all(), [line]);
}

#[tokio::test(start_paused = true)]
async fn an_error_without_display_is_logged_too() {
    struct Opaque;

    #[async_task]
    async fn debug_only() -> Result<(), Vec<u8>> {
        Err(vec![7])
    }

    #[async_task]
    async fn unprintable() -> Result<(), Opaque> {
        Err(Opaque)
    }

    let (log, _guard) = capture_log();
    debug_only();
    unprintable();
    sleep(1).await;
    let log = log.all();
    assert!(log.len() == 2 && log[0].ends_with("[7]") && log[1].ends_with("::Opaque`"), "{log:#?}");
}

#[tokio::test]
async fn the_body_runs_in_the_callers_span() {
    #[async_task]
    async fn span_name() -> Option<&'static str> {
        Span::current().metadata().map(tracing::Metadata::name)
    }

    #[async_task]
    #[tracing::instrument]
    async fn instrumented() -> Option<&'static str> {
        span_name().await
    }

    let _capture = capture_log();
    let task = tracing::info_span!("caller").in_scope(span_name);
    assert_eq!(task.await, Some("caller"));
    assert_eq!(instrumented().await, Some("instrumented"));
}

#[tokio::test]
async fn patterns_generics_and_coercions_work() {
    #[async_task]
    async fn sum((one, two): (u32, u32), mut total: u32, read: fn(&str) -> usize) -> usize {
        total += one + two;
        read(&total.to_string())
    }

    #[async_task]
    async fn join<T>(first: T, second: impl Display + Send + 'static) -> impl Display
    where
        T: Display + Send + 'static,
    {
        format!("{first}{second}")
    }

    #[async_task]
    async fn parse(
        text: &'static str,
    ) -> Result<Box<dyn Debug + Send>, Box<dyn Error + Send + Sync>> {
        if text.is_empty() {
            return Ok(Box::new("nothing"));
        }
        Ok(Box::new(text.parse::<u8>()?))
    }

    assert_eq!(sum((1, 2), 97, str::len).await, 3);
    assert_eq!(join(1, 'a').await.to_string(), "1a");
    assert_eq!(format!("{:?}", parse("7").await.unwrap()), "7");
}

#[tokio::test(start_paused = true)]
async fn the_task_owns_its_arguments_until_it_ends() {
    struct Holder {
        seconds: u64,
        _guard: Arc<()>,
    }

    impl Holder {
        #[async_task]
        async fn hold(mut self, _: Arc<()>, _unused: Arc<()>) {
            self.seconds += 1;
            sleep(self.seconds).await;
        }
    }

    let guard = Arc::new(());
    let task = Holder { seconds: 1, _guard: guard.clone() }.hold(guard.clone(), guard.clone());
    sleep(1).await;
    assert_eq!(Arc::strong_count(&guard), 4);
    task.await;
    assert_eq!(Arc::strong_count(&guard), 1);
}

#[test]
fn awaiting_a_task_whose_runtime_is_gone_panics() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let first = runtime();
    let task = {
        let _entered = first.enter();
        double(1)
    };
    drop(first);
    let panic = runtime().block_on(AssertUnwindSafe(task).catch_unwind()).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"the task's runtime shut down before it ended"));
}
