//! A scheduler whose jobs run only when asked, and its console under a nested path.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use parking_lot::Mutex;
use scheduler_console::Console;
use scheduler_runtime::{Data, Job, JobContext, JobInfo, RunId, Scheduler, Step, Trigger};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use crate::page::Page;

pub const ERROR: &str = "the disk is full";

pub struct Site {
    pub scheduler: Scheduler,
    pub url: String,
    pub front: Arc<Front>,
    pub runtime: Runtime,
}

/// What stands between the browser and the console.
#[derive(Default)]
pub struct Front {
    /// Given in place of every answer of the API.
    pub outage: Mutex<Option<(StatusCode, Value)>>,
    /// The status of the answer to each `POST`.
    pub posts: Mutex<Vec<StatusCode>>,
    /// What these routes of the API answer, in place of the console.
    pub answers: Mutex<HashMap<&'static str, (StatusCode, Value)>>,
    /// The next request for this route takes the gate, and waits until the test opens it.
    pub gate: Mutex<Option<(&'static str, oneshot::Receiver<()>)>>,
}

async fn front(State(front): State<Arc<Front>>, request: Request, next: Next) -> Response {
    let route = request.uri().path().split_once("/api/").map(|(_, route)| route.to_owned());
    let gate = front.gate.lock().take_if(|(own, _)| Some(*own) == route.as_deref());
    if let Some((_, opened)) = gate {
        _ = opened.await;
    }
    let answer = route.and_then(|route| {
        front.outage.lock().clone().or_else(|| front.answers.lock().get(&*route).cloned())
    });
    if let Some((status, body)) = answer {
        return (status, Json(body)).into_response();
    }
    let is_post = request.method() == Method::POST;
    let response = next.run(request).await;
    front.posts.lock().extend(is_post.then_some(response.status()));
    response
}

pub async fn fail(Data(error): Data<String>) -> Result<(), String> {
    Err(error)
}

pub async fn wait_for_cancel(ctx: JobContext) -> Result<(), scheduler_runtime::Cancelled> {
    Err(ctx.cancelled().await)
}

/// Its second step fails once, and its third goes on until it is cancelled.
fn pipeline() -> Job {
    let is_first = Arc::new(AtomicBool::new(true));
    let transform = move || {
        let fails = is_first.swap(false, SeqCst);
        async move { if fails { Err("row 7 is bad") } else { Ok(()) } }
    };
    let steps = [
        Step::new("extract", |ctx: JobContext| async move { ctx.set_output("42 rows") }),
        Step::new("transform", transform).after(["extract"]),
        Step::new("load", wait_for_cancel).after(["extract", "transform"]),
    ];
    Job::workflow("pipeline", steps)
}

impl Site {
    pub fn new() -> Self {
        Self::with(Console::guarded_by_app)
    }

    pub fn with(console: impl FnOnce(Scheduler) -> Console) -> Self {
        let far_off = Trigger::cron("0 0 2 1 1 ? 2090-2099".parse().unwrap());
        let builder = Scheduler::builder()
            .handler("email", || async {})
            .handler("fail", fail)
            .job(Job::new("backup", fail).data(ERROR).trigger(far_off.clone()))
            .job(Job::new("tidy", || async {}).group("upkeep").trigger(far_off))
            .job(pipeline());
        Self::start(async { builder.start().await.unwrap() }, console)
    }

    /// The console of a scheduler that the test sets up itself.
    pub fn of(scheduler: impl Future<Output = Scheduler>) -> Self {
        Self::start(scheduler, Console::guarded_by_app)
    }

    fn start(
        scheduler: impl Future<Output = Scheduler>,
        console: impl FnOnce(Scheduler) -> Console,
    ) -> Self {
        let runtime = new_runtime();
        let scheduler = runtime.block_on(scheduler);
        let state = Arc::<Front>::default();
        let router = Router::new()
            .nest_service("/admin/jobs", console(scheduler.clone()).router())
            .layer(from_fn_with_state(state.clone(), front));
        let url = serve(&runtime, router) + "/admin/jobs";
        Self { scheduler, url, front: state, runtime }
    }

    pub fn open(&self, fragment: &str) -> Page {
        Page::open(&format!("{}#{fragment}", self.url))
    }

    pub fn address(&self, fragment: &str) -> String {
        format!("{}#{fragment}", self.url)
    }

    pub fn add(&self, job: Job) {
        self.runtime.block_on(self.scheduler.add(job)).unwrap();
    }

    pub fn enqueue(&self, job: Job) -> RunId {
        self.runtime.block_on(self.scheduler.enqueue(job)).unwrap().run_id()
    }

    pub fn job(&self, id: &str) -> Option<JobInfo> {
        self.runtime.block_on(self.scheduler.job(id)).unwrap()
    }

    pub fn start_run(&self, id: &str) -> RunId {
        self.runtime.block_on(self.scheduler.run_now(id)).unwrap().run_id()
    }

    /// Runs a job to its end.
    pub fn run(&self, id: &str) -> RunId {
        let run = async { self.scheduler.run_now(id).await.unwrap().await };
        self.runtime.block_on(run).info().run_id()
    }

    /// All that the form can change about a job.
    pub fn definition(&self, id: &str) -> Value {
        let job = self.job(id).unwrap();
        let triggers: Vec<_> = job.triggers().iter().map(|own| own.trigger()).collect();
        json!({
            "handler": job.handler(),
            "group": job.group(),
            "data": job.data(),
            "triggers": triggers,
            "policies": job.policies(),
        })
    }
}

pub fn new_runtime() -> Runtime {
    Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

/// Serves on a free loopback port, and returns the origin.
pub fn serve(runtime: &Runtime, router: Router) -> String {
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(axum::serve(listener, router).into_future());
    origin
}
