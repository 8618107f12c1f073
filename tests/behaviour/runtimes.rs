//! A Tokio runtime that lacks a driver gets an error which names it.

use scheduler_runtime::{Error, ErrorKind, Scheduler, Store};
use tokio::runtime::Builder;

#[track_caller]
fn assert_asks_for(result: Result<impl Sized, Error>, setter: &str) {
    let error = result.map(drop).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::System);
    assert!(error.to_string().contains(setter), "{error}");
}

#[test]
fn signals_and_postgres_need_the_io_driver() {
    Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
        assert_asks_for(Scheduler::builder().no_discovery().run().await, "enable_io");
        let scheduler = Scheduler::builder().no_discovery().start().await.unwrap();
        assert_asks_for(scheduler.shutdown_signal(), "enable_io");

        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("postgres://me@{}/jobs", server.local_addr().unwrap());
        assert_asks_for(Store::open(url).await, "enable_io");
    });
}

#[test]
fn everything_needs_the_timer() {
    Builder::new_current_thread().enable_io().build().unwrap().block_on(async {
        assert_asks_for(Scheduler::builder().no_discovery().start().await, "enable_time");
        assert_asks_for(Store::open("sqlite::memory:").await, "enable_time");
    });
}
