//! An axum service that creates jobs from requests. One token stops the server and the scheduler.
//!
//! ```text
//! cargo run --example service
//! curl -X PUT localhost:3000/reminders/42 --json '{"text": "call back", "in_seconds": 5}'
//! curl localhost:3000/reminders/42
//! curl -X DELETE localhost:3000/reminders/42
//! ```
//!
//! Set `PORT` to listen on another port.

use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::put;
use axum::{Json, Router};
use scheduler_runtime::serde_json::{Value, json};
use scheduler_runtime::{
    CancellationToken, Data, Error, ErrorKind, Job, JobContext, Scheduler, Trigger, job,
};
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
struct Reminder {
    text: String,
    in_seconds: u64,
}

#[job]
async fn remind(ctx: JobContext, Data(reminder): Data<Reminder>) {
    println!("{}: {:?}", ctx.job_id(), reminder.text);
}

type Reply<T> = Result<T, (StatusCode, String)>;

async fn create(
    State(scheduler): State<Scheduler>,
    Path(id): Path<u64>,
    Json(reminder): Json<Reminder>,
) -> Reply<StatusCode> {
    let trigger = Trigger::after(Duration::from_secs(reminder.in_seconds));
    let job = Job::for_handler(format!("remind/{id}"), "remind").data(&reminder).trigger(trigger);
    scheduler.add(job).await.map_err(refusal)?;
    Ok(StatusCode::CREATED)
}

async fn show(State(scheduler): State<Scheduler>, Path(id): Path<u64>) -> Reply<Json<Value>> {
    let job = scheduler.job(format!("remind/{id}")).await.map_err(refusal)?;
    let job = job.ok_or((StatusCode::NOT_FOUND, "no such reminder".to_owned()))?;
    Ok(Json(json!({ "due": job.next_time(), "sent": job.stats().succeeded() > 0 })))
}

async fn delete(State(scheduler): State<Scheduler>, Path(id): Path<u64>) -> Reply<StatusCode> {
    scheduler.remove(format!("remind/{id}")).await.map_err(refusal)?;
    Ok(StatusCode::NO_CONTENT)
}

fn refusal(error: Error) -> (StatusCode, String) {
    let status = match error.kind() {
        ErrorKind::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
        ErrorKind::AlreadyExists => StatusCode::CONFLICT,
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    (status, error.to_string())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt::init();
    let token = CancellationToken::new();
    let scheduler = Scheduler::builder().cancellation_token(token.clone()).start().await?;

    let (signal, stop) = (scheduler.shutdown_signal()?, token.clone());
    tokio::spawn(async move {
        signal.await;
        stop.cancel();
    });

    let port = std::env::var("PORT").map_or(Ok(3000), |port| port.parse())?;
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
    println!("listening on {}", listener.local_addr()?);
    let app = Router::new().route("/reminders/{id}", put(create).get(show).delete(delete));
    axum::serve(listener, app.with_state(scheduler.clone()))
        .with_graceful_shutdown(token.cancelled_owned())
        .await?;

    let report = scheduler.stopped().await;
    println!("stopped; {} runs were cut off", report.cut_off().len());
    Ok(())
}
