//! The hand-written loop: one Tokio task per job.
//!
//! At its best: jobs with one expression share it through an `Arc`, UTC jobs use `Utc` rather than
//! a zone table, and there are no ids, handles, statistics or panic containment. As the scheduler
//! does, a cron job that falls behind passes over the slots that it missed.

use std::borrow::Borrow;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use chrono::{TimeZone, Utc};
use chrono_tz::Tz;
use cron::Schedule;
use tokio::time::{Instant, interval_at, sleep, sleep_until, timeout};

use crate::body::Body;
use crate::plan::{self, Plan, RETRIES, Rate, Schedules, TIMEOUT, ZONES};
use crate::{clock, tally};

pub fn register(plan: &Plan) -> Result<()> {
    match &plan.schedules {
        Schedules::Shared(text) if plan.has_settings() => {
            let schedule = Arc::new(text.parse::<Schedule>()?);
            plan.bodies().for_each(|body| spawn_cron_with_settings(body, schedule.clone()));
        }
        Schedules::Shared(text) => {
            let schedule = Arc::new(text.parse::<Schedule>()?);
            plan.bodies().for_each(|body| spawn_cron(body, schedule.clone(), Utc));
        }
        Schedules::Own(text) => {
            for body in plan.bodies() {
                spawn_cron(body, text.parse::<Schedule>()?, Utc);
            }
        }
        Schedules::Varied(texts) => {
            let schedules = texts.iter().map(|text| text.parse::<Schedule>().map(Arc::new));
            let schedules = schedules.collect::<Result<Vec<_>, _>>()?;
            let zones = ZONES.iter().map(|name| name.parse()).collect::<Result<Vec<Tz>, _>>()?;
            for body in plan.bodies() {
                let (schedule, zone) = plan::varied_choice(body.index);
                spawn_cron(body, schedules[schedule].clone(), zones[zone]);
            }
        }
        Schedules::Rate(rate) => plan.bodies().for_each(|body| spawn_rate(body, *rate)),
    }
    Ok(())
}

fn spawn_cron(
    body: Body,
    schedule: impl Borrow<Schedule> + Send + 'static,
    zone: impl TimeZone + Copy + Send + 'static,
) {
    tokio::spawn(async move {
        let mut is_first = true;
        loop {
            let Some(slot) = next_slot(schedule.borrow(), zone) else { return };
            if std::mem::take(&mut is_first) {
                tally::note_parked();
            }
            sleep_until(clock::instant_of(slot)).await;
            body.run(slot).await;
        }
    });
}

/// This is apart from [`spawn_cron`] so that a bare job's task holds no room for a timeout.
fn spawn_cron_with_settings(body: Body, schedule: Arc<Schedule>) {
    let data = body.data();
    tokio::spawn(async move {
        let mut is_first = true;
        while let Some(slot) = next_slot(&schedule, Utc) {
            if std::mem::take(&mut is_first) {
                tally::note_parked();
            }
            sleep_until(clock::instant_of(slot)).await;
            for retry in 0..=RETRIES {
                let result = timeout(TIMEOUT, body.attempt(slot, data)).await;
                if matches!(result, Ok(Ok(()))) || retry == RETRIES {
                    break;
                }
                sleep(Duration::from_secs(1 << retry)).await;
            }
        }
    });
}

fn next_slot(schedule: &Schedule, zone: impl TimeZone) -> Option<clock::Micros> {
    schedule.upcoming(zone).next().map(|slot| slot.timestamp_micros())
}

fn spawn_rate(body: Body, rate: Rate) {
    let delay = rate.initial_delay(body.index);
    let mut interval = interval_at(Instant::now() + delay, rate.period);
    tokio::spawn(async move {
        tally::note_parked();
        loop {
            let slot = clock::wall_of(interval.tick().await);
            body.run(slot).await;
        }
    });
}
