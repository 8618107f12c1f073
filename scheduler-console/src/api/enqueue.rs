//! Enqueuing one run of a named handler.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use scheduler_core::internal::{Edge, check_id, check_span, parse_duration, parse_instant};
use scheduler_runtime::{Job, Policies, Trigger, Zone};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::jobs::given;
use crate::Console;
use crate::json::{Enqueued, make_up_id, why_not_a_handler};
use crate::problem::{Body, Problem};
use crate::reading::read;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Request {
    handler: String,
    id: Option<String>,
    group: Option<String>,
    data: Option<Value>,
    at: Option<String>,
    zone: Option<Zone>,
    delay: Option<Value>,
    policies: Option<Map<String, Value>>,
}

/// Gives a refusal of one policy its path in the request.
#[derive(Deserialize)]
struct UnderKey {
    policies: Policies,
}

impl Request {
    fn trigger(&self) -> Result<Option<Trigger>, Problem> {
        let unfit = |field| move |why: _| Problem::invalid_field(field, &format!("{why}"));
        let trigger = match (&self.at, &self.delay) {
            (Some(_), Some(_)) => {
                return Err(Problem::invalid_field("delay", "give `at` or `delay`, not both"));
            }
            (None, _) if self.zone.is_some() => {
                return Err(Problem::invalid_field("zone", "it goes with `at` only"));
            }
            (None, None) => return Ok(None),
            (Some(at), None) => {
                let at = parse_instant(at, self.zone.unwrap_or_default(), Edge::Start);
                Trigger::at(at.map_err(unfit("at"))?)
            }
            (None, Some(delay)) => {
                // As everywhere in the API, a bare number is milliseconds.
                let text = delay.as_str().map_or_else(|| delay.to_string(), Into::into);
                let delay = parse_duration(&text).map_err(unfit("delay"))?;
                check_span("delay", delay).map_err(|why| {
                    Problem::invalid_field("delay", why.trim_start_matches("`delay` "))
                })?;
                Trigger::after(delay)
            }
        };
        Ok(Some(trigger))
    }

    /// Returns the job with its id.
    async fn into_job(self, console: &Console) -> Result<(Job, String), Problem> {
        let (trigger, handler) = (self.trigger()?, self.handler.trim());
        let id = name("id", self.id)?.unwrap_or_else(|| make_up_id(handler));
        let mut job = Job::for_handler(&id, handler);
        job = name("group", self.group)?.into_iter().fold(job, Job::group);
        job = self.data.into_iter().fold(job, Job::data);
        job = trigger.into_iter().fold(job, Job::trigger);
        job = with_policies(job, self.policies.unwrap_or_default())?;
        match why_not_a_handler(&console.scheduler, handler).await? {
            Some(why) => Err(Problem::invalid_field("handler", &why)),
            None => Ok((job, id)),
        }
    }
}

fn name(field: &str, text: Option<String>) -> Result<Option<String>, Problem> {
    let Some(text) = text.and_then(given) else { return Ok(None) };
    check_id(field, text.trim()).map_err(|why| Problem::invalid_field(field, &why.to_string()))?;
    Ok(Some(text.trim().to_owned()))
}

/// Sets them one by one, since `Job::policies` would drop the handler's defaults for the rest.
fn with_policies(job: Job, mut given: Map<String, Value>) -> Result<Job, Problem> {
    given.retain(|_, value| !value.is_null());
    let UnderKey { policies } = read(&json!({ "policies": given }))?;
    let job = policies.limits().fold(job, |job, (limit, key)| match key {
        Some(key) => job.limit_by(limit, key),
        None => job.limit(limit),
    });
    given.keys().try_fold(job, |job, key| match key.as_str() {
        "timeout" => Ok(policies.timeout().into_iter().fold(job, Job::timeout)),
        "retries" => Ok(job.retries(policies.retries())),
        "backoff" => Ok(job.backoff(policies.backoff())),
        "max_backoff" => Ok(job.max_backoff(policies.max_backoff())),
        "recovery" => Ok(job.recovery(policies.recovery())),
        "priority" => Ok(job.priority(policies.priority())),
        "on_failure" => Ok(policies.on_failure().into_iter().fold(job, Job::on_failure)),
        "limit" | "limit_by" => Ok(job),
        _ => Err(Problem::invalid_field(
            format!("policies.{key}"),
            "it applies only to a job; an enqueued run takes `timeout`, `retries`, `backoff`, \
             `max_backoff`, `recovery`, `priority`, `on_failure`, `limit` and `limit_by`",
        )),
    })
}

pub(super) async fn enqueue(
    State(console): State<Console>,
    headers: HeaderMap,
    Body(request): Body<Request>,
) -> Result<(StatusCode, Json<Enqueued>), Problem> {
    let subject = json!([request.handler, request.id]).to_string();
    let recent = console.enqueues.clone();
    let ask = async move {
        let (job, id) = request.into_job(&console).await?;
        let answer = Enqueued::new(&console.scheduler.enqueue(job).await?, id);
        if !answer.duplicate {
            tracing::info!(job = answer.job_id, run = %answer.run_id, "the console enqueued a run");
        }
        Ok(answer)
    };
    let answer = recent.answer_once(&subject, &headers, ask).await?;
    Ok((if answer.duplicate { StatusCode::OK } else { StatusCode::ACCEPTED }, Json(answer)))
}
