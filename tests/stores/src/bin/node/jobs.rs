//! The jobs that plans describe.

use std::time::Duration;

use scheduler_runtime::{Error, Job, Recovery, Step, Trigger, blocking};
use scheduler_store_tests::protocol::{
    CPU, Manner, ON_TASK, ON_THREAD, POOL, Plan, StepKind, StepPlan, TENANT, When, Work,
};

use crate::work::{on_task, on_thread};

/// An attempt to list items fails if the store is out of reach.
const LISTING_RETRIES: u32 = 20;

/// A job that only the nodes that declare it can run.
pub fn declared(plan: &Plan) -> Result<Job, Error> {
    let step = |step: &StepPlan| match step.work.manner {
        Manner::Blocking => Step::new(&step.name, blocking(on_thread)),
        Manner::Polite | Manner::Deaf => Step::new(&step.name, on_task),
    };
    let job = workflow(plan, step).unwrap_or_else(|| match plan.work.manner {
        Manner::Blocking => Job::new(&plan.id, blocking(on_thread)),
        Manner::Polite | Manner::Deaf => Job::new(&plan.id, on_task),
    });
    fill(job, plan)
}

/// A job that any node with the handlers can run.
pub fn added(plan: &Plan) -> Result<Job, Error> {
    let step = |step: &StepPlan| {
        Step::for_handler(&step.name, step.handler.as_deref().unwrap_or(handler(&step.work)))
    };
    let job = workflow(plan, step);
    fill(job.unwrap_or_else(|| Job::for_handler(&plan.id, handler(&plan.work))), plan)
}

/// As [`added`], but a plan with no id is a call, which makes one up.
pub fn enqueued(plan: &Plan) -> Result<Job, Error> {
    if plan.id.is_empty() { fill(Job::call(on_task, plan.work.clone()), plan) } else { added(plan) }
}

fn handler(work: &Work) -> &'static str {
    if work.manner == Manner::Blocking { ON_THREAD } else { ON_TASK }
}

fn workflow(plan: &Plan, new_step: impl Fn(&StepPlan) -> Step) -> Option<Job> {
    let steps = plan.steps.iter().map(|own| {
        let Work { after, reduces, follows, lists, failures, .. } = &own.work;
        let step = match &own.kind {
            StepKind::Handler => new_step(own),
            StepKind::ForEach { step, parallelism } => {
                new_step(own).for_each(step).parallelism(*parallelism)
            }
            StepKind::Signal { timeout } => {
                return Step::signal(&own.name).after(after).timeout(*timeout).allow_failure();
            }
        };
        let retries = failures + if lists.is_some() { LISTING_RETRIES } else { 0 };
        let step = step.after(after).after(reduces).after(follows).data(&own.work);
        step.retries(retries).backoff(Duration::from_millis(100))
    });
    (!plan.steps.is_empty()).then(|| Job::workflow(&plan.id, steps))
}

fn fill(job: Job, plan: &Plan) -> Result<Job, Error> {
    let recovery = if plan.abandons { Recovery::Abandon } else { Recovery::Rerun };
    let mut job =
        job.data(&plan.work).retries(plan.retries).recovery(recovery).priority(plan.priority);
    if let Some(tenant) = &plan.work.tenant {
        job = job.limit_by(TENANT.0, tenant).limit(POOL.0).limit(CPU.0);
    }
    if let Some(backoff) = plan.backoff {
        job = job.backoff(backoff);
    }
    for when in &plan.triggers {
        job = job.trigger(match when {
            When::At(time) => Trigger::at(*time),
            When::Rate(period) => Trigger::fixed_rate(*period),
            When::Cron { expression, max_runs: None } => Trigger::cron(expression.parse()?),
            When::Cron { expression, max_runs: Some(runs) } => {
                Trigger::cron(expression.parse()?).max_runs(*runs)
            }
        });
    }
    Ok(job)
}
