//! The task that samples the gauges.
//!
//! What always holds:
//!
//! 1. It exists only if a recorder was installed when the scheduler started, so it costs nothing otherwise.
//! 2. It sleeps on Tokio's clock, so the time that `fast_forward` skips has no samples.
//! 3. A gauge shows the latest sample, or NaN if that failed or shutdown has begun.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use scheduler_core::internal::to_duration;
use smol_str::SmolStr;
use tokio::time::{sleep, timeout};

use super::scheduler::Scheduler;
use crate::backend::operations::Sample;
use crate::environment::metrics;
use crate::model::error::Error;

const PERIOD: Duration = Duration::from_secs(15);

pub(crate) struct Sampler {
    scheduler: Scheduler,
    declared_jobs: Vec<SmolStr>,
    /// Every limit that has been reported.
    limits: BTreeSet<SmolStr>,
}

impl Sampler {
    pub fn start(scheduler: &Scheduler, declared_jobs: Vec<SmolStr>) {
        if !metrics::has_recorder() {
            return;
        }
        let mut sampler =
            Self { scheduler: scheduler.clone(), declared_jobs, limits: BTreeSet::new() };
        let (engine, awaited) = (scheduler.engine.clone(), scheduler.engine.shutdown.hold());
        scheduler.engine.runtime.spawn(async move {
            engine.shutdown.unless_begun(sampler.run()).await;
            sampler.report(None);
            drop(awaited);
        });
    }

    async fn run(&mut self) {
        let mut was_failing = false;
        loop {
            sleep(PERIOD).await;
            let sample = match timeout(Sample::TIMEOUT, self.sample()).await {
                Ok(sample) => sample.map_err(|error| error.to_string()),
                Err(_) => Err(format!("no answer in {:?}", Sample::TIMEOUT)),
            };
            if let (Err(error), false) = (&sample, was_failing) {
                tracing::warn!(error, "the gauges could not be sampled");
            }
            was_failing = sample.is_err();
            self.report(sample.ok().as_ref());
        }
    }

    async fn sample(&self) -> Result<Sample, Error> {
        let Scheduler { engine, store } = &self.scheduler;
        let (mut in_memory, mut others, now) = (Vec::new(), Vec::new(), engine.clock.sync());
        for id in &self.declared_jobs {
            match engine.find(id)?.and_then(|entry| entry.lock().snapshot(now)) {
                Some(job) => in_memory.push(job),
                None => others.push(id.clone()),
            }
        }
        let mut sample = match store {
            Some(store) => store.sample(&others).await?,
            None => Sample { limits: engine.limits(), ..Sample::default() },
        };
        sample.backlog.add(engine.backlog().await?);
        sample.jobs.extend(in_memory);
        Ok(sample)
    }

    fn report(&mut self, sample: Option<&Sample>) {
        let backlog = sample.map(|own| (own.backlog.runs, to_duration(own.backlog.oldest_wait)));
        metrics::set_backlog(backlog);

        let limits = sample.into_iter().flat_map(|own| &own.limits);
        let limits = HashMap::<_, _>::from_iter(limits.map(|limit| (limit.name(), limit)));
        self.limits.extend(limits.keys().map(SmolStr::new));
        for name in &self.limits {
            metrics::set_limit(name, limits.get(name.as_str()).copied());
        }

        let jobs = sample.into_iter().flat_map(|own| &own.jobs).filter(|job| job.fault.is_none());
        let jobs = HashMap::<_, _>::from_iter(jobs.map(|job| (job.id(), job)));
        for id in &self.declared_jobs {
            metrics::set_job(id, jobs.get(id.as_str()).copied());
        }
    }
}
