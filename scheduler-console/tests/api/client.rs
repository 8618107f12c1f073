use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{Request, Response};
use scheduler_console::Console;
use scheduler_runtime::{Clock, Data, Job, JobContext, Scheduler, SchedulerBuilder, Trigger};
use serde_json::Value;
use tower::ServiceExt;

use crate::schema;

pub const TOKEN: &str = "open-sesame";

pub struct Client {
    pub scheduler: Scheduler,
    pub router: Router,
}

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Lets this many seconds pass, and what is due at their end happen.
pub async fn pass(seconds: u64) {
    tokio::time::sleep(secs(seconds) + Duration::from_millis(1)).await;
}

pub fn quick(id: &str) -> Job {
    Job::new(id, || async {})
}

pub fn failing(id: &str) -> Job {
    Job::new(id, || async { Err("the disk is full") })
}

pub fn cron(expression: &str) -> Trigger {
    Trigger::cron(expression.parse().unwrap())
}

pub fn builder() -> SchedulerBuilder {
    let echo = |ctx: JobContext, Data(data): Data<Value>| async move { ctx.set_output(data) };
    Scheduler::builder().no_discovery().handler("echo", echo)
}

/// The values of one field of each item.
pub fn each(items: &Value, pointer: &str) -> Vec<Value> {
    items.as_array().unwrap().iter().map(|item| item.pointer(pointer).unwrap().clone()).collect()
}

impl Client {
    /// On a Monday at midnight.
    pub async fn with(set_up: impl FnOnce(SchedulerBuilder) -> SchedulerBuilder) -> Self {
        let clock = Clock::simulated("2027-01-04T00:00:00Z".parse().unwrap());
        Self::of(set_up(builder().clock(clock)).start().await.unwrap())
    }

    pub async fn declaring(jobs: impl IntoIterator<Item = Job>) -> Self {
        Self::with(|builder| jobs.into_iter().fold(builder, SchedulerBuilder::job)).await
    }

    pub fn of(scheduler: Scheduler) -> Self {
        Self { router: Console::with_token(scheduler.clone(), TOKEN).unwrap().router(), scheduler }
    }

    /// `line` is a method and a path.
    pub async fn raw(&self, line: &str, headers: &[(&str, &str)], body: String) -> Response<Body> {
        let (method, uri) = line.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(uri);
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        self.router.clone().oneshot(request.body(Body::from(body)).unwrap()).await.unwrap()
    }

    pub async fn exchange(
        &self,
        line: &str,
        headers: &[(&str, &str)],
        body: String,
    ) -> (u16, Value) {
        let response = self.raw(line, headers, body).await;
        let status = response.status().as_u16();
        let json = serde_json::from_str(&text(response).await).unwrap_or_default();
        schema::check_answer(line, status, &json);
        (status, json)
    }

    pub async fn send(&self, line: &str, body: Value) -> (u16, Value) {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.exchange(line, &[("authorization", &format!("Bearer {TOKEN}"))], body).await
    }

    pub async fn ok(&self, line: &str, body: Value) -> Value {
        let (status, json) = self.send(line, body).await;
        assert!((200..300).contains(&status), "{line}: {status} {json}");
        json
    }

    pub async fn get(&self, path: &str) -> Value {
        self.ok(&format!("GET /api/{path}"), Value::Null).await
    }

    pub async fn post(&self, path: &str) -> Value {
        self.ok(&format!("POST /api/{path}"), Value::Null).await
    }

    /// Expects a refusal with this status, whose message has `part`.
    pub async fn refused(&self, line: &str, body: Value, status: u16, part: &str) {
        let (given, json) = self.send(line, body).await;
        let message = json["error"]["message"].as_str().unwrap_or_default();
        assert!(given == status && message.contains(part), "{line}: {given} {json}");
    }

    pub async fn ids(&self, query: &str) -> Vec<Value> {
        each(&self.get(&format!("jobs?{query}")).await["jobs"], "/id")
    }
}

pub async fn text(response: Response<Body>) -> String {
    String::from_utf8(to_bytes(response.into_body(), usize::MAX).await.unwrap().into()).unwrap()
}
