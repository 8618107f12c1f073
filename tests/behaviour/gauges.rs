//! The gauges that are sampled, the counter of retries, and a job's last success.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use metrics::atomics::AtomicU64;
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use scheduler_runtime::{Job, JobContext, Limit, Overlap, Scheduler, Scope, Step};

use crate::enqueue::support::*;
use crate::place::{PLACE, Place};

/// Keeps each series under its name, without the prefix, and the value of its first label. Unlike
/// `DebuggingRecorder`, it can be read any number of times.
#[derive(Default)]
struct Series(Mutex<BTreeMap<String, Arc<AtomicU64>>>);

impl Series {
    fn cell(&self, key: &Key) -> Arc<AtomicU64> {
        let name = key.name().trim_start_matches("scheduler_");
        let name = key.labels().next().map_or(name.into(), |own| format!("{name} {}", own.value()));
        Arc::clone(self.0.lock().unwrap().entry(name).or_default())
    }

    fn counter(&self, name: &str) -> u64 {
        self.0.lock().unwrap()[name].load(Relaxed)
    }

    fn gauge(&self, name: &str) -> f64 {
        f64::from_bits(self.counter(name))
    }

    fn backlog(&self) -> (f64, f64) {
        (self.gauge("waiting"), self.gauge("oldest_wait_seconds"))
    }

    fn last_success(&self, job: &str) -> f64 {
        self.gauge(&format!("job_last_success_timestamp_seconds {job}"))
    }

    fn names(&self, prefix: &str) -> Vec<String> {
        self.0.lock().unwrap().keys().filter(|name| name.starts_with(prefix)).cloned().collect()
    }

    fn unknown(&self) -> Vec<String> {
        self.names("").into_iter().filter(|name| self.gauge(name).is_nan()).collect()
    }
}

impl Recorder for Series {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.cell(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.cell(key))
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

const SAMPLED: [&str; 6] = [
    "job_last_success_timestamp_seconds report",
    "job_overdue report",
    "limit_concurrency api",
    "limit_running api",
    "oldest_wait_seconds",
    "waiting",
];

async fn with_a_job_and_a_limit() -> Rig {
    let (job, limit) = (lasting("report", 0.0), Limit::new("api").concurrency(1));
    Rig::with(MIDNIGHT, |builder| handlers(builder).job(job).limit(limit)).await
}

#[apply(everywhere)]
async fn runs_wait_from_when_they_are_due_until_they_start() {
    let series = Series::default();
    let _default = metrics::set_default_local_recorder(&series);
    let rig = narrow(1).await;
    rig.submit(task("holder", 40.0)).await;
    rig.until(1.0).await;
    rig.submit(task("now", 0.0)).await;
    rig.submit(task("urgent", 0.0).priority(5).trigger(once(2.0))).await;
    rig.put(task("job", 0.0).trigger(rate(4.0))).await;
    rig.put(task("local", 0.0).scope(Scope::Node).trigger(once(3.0))).await;
    rig.submit(task("later", 0.0).trigger(once(19.0))).await;

    rig.until(16.0).await;
    assert_eq!(series.backlog(), (4.0, 14.0));
    rig.until(31.0).await;
    assert_eq!(series.backlog(), (5.0, 29.0));
    rig.remove("job").await.unwrap();
    rig.until(46.0).await;
    assert_eq!(series.backlog(), (0.0, 0.0));
}

#[apply(everywhere)]
async fn runs_that_sleep_back_off_are_paused_or_are_behind_their_job_do_not_wait() {
    let series = Series::default();
    let _default = metrics::set_default_local_recorder(&series);
    let rig = rig().await;
    rig.submit(Job::workflow("sleeper", [Step::sleep("nap", secs(100.0))])).await;
    rig.submit(flaky("flaky", 0.0, 1).retries(1).backoff(secs(100.0))).await;
    rig.submit(task("paused", 0.0).group("held").trigger(once(2.0))).await;
    rig.put(task("paused job", 0.0).group("held").trigger(once(2.0))).await;
    rig.pause_group("held").await.unwrap();
    rig.put(task("slow", 100.0).overlap(Overlap::Queue).trigger(rate(4.0))).await;

    rig.until(16.0).await;
    assert_eq!(series.backlog(), (0.0, 0.0));
}

#[apply(everywhere)]
async fn a_retry_waits_once_it_is_due() {
    let series = Series::default();
    let _default = metrics::set_default_local_recorder(&series);
    let rig = with_a_job_and_a_limit().await;
    let retried = |id| flaky(id, 0.0, 1).limit("api").retries(1).backoff(secs(5.0));
    let run = rig.submit(retried("run")).await.run_id();
    rig.put(retried("job").trigger(once(1.0))).await;
    rig.submit(hanging("holder").limit("api").trigger(once(2.0))).await;

    rig.until(16.0).await;
    let due = rig.status_of(run).await.next_attempt_at().unwrap();
    let (runs, wait) = series.backlog();
    assert_eq!(
        (runs, (wait * 1e6).round()),
        (2.0, (wall(15.0) - due).num_microseconds().unwrap() as f64)
    );
}

#[apply(everywhere)]
async fn limits_show_their_use_and_the_runs_that_they_hold_back_wait() {
    let series = Series::default();
    let _default = metrics::set_default_local_recorder(&series);
    let (tenant, slow) =
        (Limit::new("tenant").concurrency(2), Limit::new("slow").rate(1, secs(100.0)));
    let rig = Rig::with(MIDNIGHT, |builder| handlers(builder).limit(tenant).limit(slow)).await;
    let of_tenant = |(index, key)| hanging(&format!("{index}")).limit_by("tenant", key);
    rig.enqueue_all(["a", "a", "a", "a", "b"].into_iter().enumerate().map(of_tenant))
        .await
        .unwrap();
    rig.enqueue_all(["x", "y"].map(|id| task(id, 0.0).limit("slow"))).await.unwrap();

    rig.until(16.0).await;
    let limit = |name| {
        ["running", "concurrency"].map(|gauge| series.gauge(&format!("limit_{gauge} {name}")))
    };
    assert_eq!([limit("tenant"), limit("slow")], [[3.0, 2.0], [0.0, f64::INFINITY]]);
    assert_eq!(series.backlog(), (3.0, 15.0));

    rig.set_limit(Limit::new("tenant").concurrency(3)).await.unwrap();
    rig.until(31.0).await;
    assert_eq!((limit("tenant"), series.backlog()), ([4.0, 3.0], (2.0, 30.0)));
}

/// On SQLite alone, as the tests on PostgreSQL share their tables.
#[tokio::test(start_paused = true)]
async fn the_count_of_waiting_runs_stops_at_a_hundred_thousand() {
    let series = Series::default();
    let _default = metrics::set_default_local_recorder(&series);
    let rig = PLACE.scope(Place::Sqlite, narrow(1)).await;
    rig.submit(hanging("holder")).await;
    rig.until(1.0).await;
    rig.submit(task("copied", 0.0)).await;
    let columns = "job_key, namespace, route, job_id, kind, handler, wake_at, scheduled_at, due_at, attempt, flags";
    let copies = format!(
        "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100000)
         INSERT INTO scheduler_queue (number, {columns})
         SELECT number + n, {columns} FROM scheduler_queue, numbers WHERE job_id = 'copied'"
    );
    assert_eq!(PLACE.scope(Place::Sqlite, rig.tamper(copies)).await, 100_000);
    rig.until(16.0).await;
    assert_eq!(series.backlog(), (100_000.0, 14.0));
}

#[apply(everywhere)]
async fn a_last_success_outlasts_failures_and_only_declared_jobs_report_theirs() {
    let series = Series::default();
    let _default = metrics::set_default_local_recorder(&series);
    let fails_for_a_while = |ctx: JobContext| async move {
        tokio::time::sleep(secs(0.5)).await;
        if (wall(30.0)..wall(70.0)).contains(&ctx.now()) { Err("no") } else { Ok(()) }
    };
    let job = Job::new("report", fails_for_a_while).expect_success_within(secs(30.0));
    let rig = Rig::declaring(job.trigger(rate(20.0).initial_delay(secs(20.0)))).await;
    rig.put(rig.quick("added").trigger(once(1.0))).await;

    let mut seen = Vec::new();
    for at in [16.0, 31.0, 46.0, 76.0, 91.0] {
        rig.until(at).await;
        let in_stats = rig.info("report").await.stats().last_success_at();
        seen.push((in_stats, series.last_success("report"), series.gauge("job_overdue report")));
    }
    let success = |at, overdue| (Some(wall(at)), wall(0.0).timestamp() as f64 + at, overdue);
    let first = |overdue| success(20.5, overdue);
    assert_eq!(seen, [(None, 0.0, 0.0), first(0.0), first(0.0), first(1.0), success(80.5, 0.0)]);
    assert_eq!(series.names("job_"), SAMPLED[..2]);

    rig.remove("report").await.unwrap();
    rig.until(106.0).await;
    assert_eq!(series.unknown(), SAMPLED[..2]);
}

#[apply(everywhere)]
async fn retries_are_counted_under_the_label_of_their_run() {
    let series = Series::default();
    let _default = metrics::set_default_local_recorder(&series);
    let failing = |id| Job::new(id, || async { Err("no") }).trigger(once(1.0)).backoff(secs(1.0));
    let declared = failing("declared").retries(3);
    let rig = Rig::with(MIDNIGHT, |builder| handlers(builder).job(declared)).await;
    rig.put(failing("added").retries(1)).await;
    rig.submit(flaky("enqueued", 0.0, 2).retries(5).backoff(secs(1.0))).await;

    rig.until(60.0).await;
    let retries = ["declared", "dynamic", "work", "other"];
    assert_eq!(retries.map(|job| series.counter(&format!("retries_total {job}"))), [3, 1, 2, 0]);
}

/// On SQLite alone, as the tests on PostgreSQL share their tables.
#[tokio::test(start_paused = true)]
async fn a_failed_sample_makes_the_gauges_unknown_until_the_next() {
    let series = Series::default();
    let _default = metrics::set_default_local_recorder(&series);
    let rig = PLACE.scope(Place::Sqlite, with_a_job_and_a_limit()).await;
    let rename = |from, to| {
        PLACE.scope(Place::Sqlite, rig.tamper(format!("ALTER TABLE {from} RENAME TO {to}")))
    };
    rig.until(16.0).await;
    assert_eq!((series.backlog(), series.unknown().len()), ((0.0, 0.0), 0));

    rename("scheduler_lanes", "hidden").await;
    rig.until(31.0).await;
    assert_eq!(series.unknown(), SAMPLED);
    rename("hidden", "scheduler_lanes").await;
    rig.until(46.0).await;
    assert_eq!((series.backlog(), series.unknown().len()), ((0.0, 0.0), 0));
}

#[apply(everywhere)]
async fn shutdown_makes_the_gauges_unknown_for_good() {
    let series = Series::default();
    let _default = metrics::set_default_local_recorder(&series);
    let rig = with_a_job_and_a_limit().await;
    rig.until(16.0).await;
    rig.shutdown().await;
    assert_eq!((rig.elapsed(), series.unknown()), (16.0, SAMPLED.map(String::from).into()));
    rig.until(60.0).await;
    assert_eq!(series.unknown(), SAMPLED);
}

#[apply(on_stores)]
async fn neither_a_client_nor_a_node_that_began_without_a_recorder_samples() {
    let rig = with_a_job_and_a_limit().await;
    let series = Series::default();
    let _default = metrics::set_default_local_recorder(&series);
    let _client = Scheduler::attach(rig.store.clone().unwrap()).await.unwrap();
    rig.until(60.0).await;
    assert_eq!(series.names(""), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn the_time_that_is_skipped_has_no_samples() {
    let series = Series::default();
    let _default = metrics::set_default_local_recorder(&series);
    let rig = Rig::declaring(lasting("daily", 0.0).trigger(cron("0 9 * * *"))).await;
    rig.fast_forward(secs(7.0 * 86_400.0)).await.unwrap();
    assert_eq!((rig.starts("daily").len(), series.names("waiting").len()), (7, 0));
}
