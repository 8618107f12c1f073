//! The signatures that a job or handler may have.

use std::error::Error;
use std::fmt::{Debug, Display};
use std::thread;

use scheduler_runtime::{Data, Job, JobContext, Outcome, Scheduler, State, job, scheduled};

use crate::harness::{Running, builder};

#[scheduled(on_request, data = "tea")]
async fn every_extractor(
    ctx: JobContext,
    State(cups): State<u32>,
    Data(drink): Data<String>,
    scheduler: Scheduler,
) -> anyhow::Result<()> {
    let is_listed = scheduler.job(ctx.job_id()).await?.is_some();
    ctx.set_output(format!("{cups} {drink} {is_listed}"));
    Ok(())
}

#[scheduled(on_request)]
fn plain(ctx: JobContext) {
    ctx.set_output(format!("{:?}", thread::current().id()));
}

#[scheduled(on_request)]
fn plain_error() -> Result<(), Box<dyn Error>> {
    Err("plain".into())
}

#[scheduled(on_request)]
async fn opaque_error() -> Result<(), impl Display + Debug> {
    Err("opaque")
}

#[scheduled(on_request)]
async fn never() -> ! {
    panic!("never")
}

#[scheduled(on_request)]
fn plain_never() -> ! {
    panic!("plain never")
}

#[job]
async fn greet(ctx: JobContext, Data(name): Data<String>) {
    ctx.set_output(format!("hello, {name}"));
}

#[job(name = "${handler:shout}")]
fn greet_loudly(ctx: JobContext, Data(name): Data<String>) {
    ctx.set_output(name.to_uppercase());
}

async fn start() -> Running {
    Running::start(builder(module_path!(), &[]).state(2_u32)).await
}

#[tokio::test(start_paused = true)]
async fn arguments_are_extracted() {
    assert_eq!(start().await.output("every_extractor").await, "2 tea true");
}

#[tokio::test(start_paused = true)]
async fn a_plain_function_runs_off_the_async_thread() {
    assert_ne!(start().await.output("plain").await, format!("{:?}", thread::current().id()));
}

#[tokio::test(start_paused = true)]
async fn any_printable_error_fails_the_run() {
    let running = start().await;
    assert_eq!(*running.run("plain_error").await.outcome(), Outcome::failed("plain"));
    assert_eq!(*running.run("opaque_error").await.outcome(), Outcome::failed("opaque"));
}

#[tokio::test(start_paused = true)]
async fn a_function_need_not_return() {
    let running = start().await;
    assert_eq!(running.run("never").await.outcome().error(), Some("never"));
    assert_eq!(running.run("plain_never").await.outcome().error(), Some("plain never"));
}

#[tokio::test(start_paused = true)]
async fn a_handler_serves_jobs_that_are_added_later() {
    let running = start().await;
    assert!(running.scheduler.job("greet").await.unwrap().is_none());
    running.scheduler.add(Job::for_handler("ada", "greet").data("Ada")).await.unwrap();
    running.scheduler.add(Job::for_handler("bob", "shout").data("Bob")).await.unwrap();
    assert_eq!(running.output("ada").await, "hello, Ada");
    assert_eq!(running.output("bob").await, "BOB");
}

#[tokio::test]
async fn an_annotated_function_stays_callable() {
    let ctx = JobContext::for_test();
    greet(ctx.clone(), Data("Ada".to_owned())).await;
    assert_eq!(ctx.output().unwrap(), "hello, Ada");
    assert_eq!(plain_error().unwrap_err().to_string(), "plain");
}
