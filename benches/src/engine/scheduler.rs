//! This scheduler, with default settings. Jobs are added one by one once it has started.

use anyhow::Result;
use scheduler_runtime::{Cron, Data, Job, JobContext, Scheduler, Trigger, Zone};

use crate::body::Body;
use crate::plan::{self, Plan, RETRIES, Schedules, TIMEOUT, ZONES};
use crate::tally;

pub async fn register(plan: &Plan) -> Result<Scheduler> {
    match &plan.schedules {
        Schedules::Shared(text) => {
            let cron: Cron = text.parse()?;
            add_all(plan, |_| Ok(Trigger::cron(cron.clone()))).await
        }
        Schedules::Own(text) => add_all(plan, |_| Ok(Trigger::cron(text.parse()?))).await,
        Schedules::Varied(texts) => {
            let crons = texts.iter().map(|text| text.parse()).collect::<Result<Vec<Cron>, _>>()?;
            let zones = ZONES.iter().map(|name| name.parse()).collect::<Result<Vec<Zone>, _>>()?;
            add_all(plan, |index| {
                let (cron, zone) = plan::varied_choice(index);
                Ok(Trigger::cron(crons[cron].clone().in_zone(zones[zone])))
            })
            .await
        }
        Schedules::Rate(rate) => {
            add_all(plan, |index| {
                Ok(Trigger::fixed_rate(rate.period).initial_delay(rate.initial_delay(index)))
            })
            .await
        }
    }
}

async fn add_all(plan: &Plan, trigger: impl Fn(u32) -> Result<Trigger>) -> Result<Scheduler> {
    let scheduler = Scheduler::builder().start().await?;
    let job = if plan.has_settings() { job_with_settings } else { job };
    for body in plan.bodies() {
        scheduler.add(job(body, trigger(body.index)?)).await?;
        tally::note_parked();
    }
    Ok(scheduler)
}

pub fn job(body: Body, trigger: Trigger) -> Job {
    let handler = move |ctx: JobContext| body.run(ctx.scheduled_at().timestamp_micros());
    Job::new(plan::id(body.index), handler).trigger(trigger)
}

fn job_with_settings(body: Body, trigger: Trigger) -> Job {
    let handler = move |ctx: JobContext, Data(data): Data<u64>| {
        body.attempt(ctx.scheduled_at().timestamp_micros(), data)
    };
    Job::new(plan::id(body.index), handler)
        .trigger(trigger)
        .data(body.data())
        .timeout(TIMEOUT)
        .retries(RETRIES)
}
