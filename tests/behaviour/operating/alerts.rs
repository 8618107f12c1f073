//! `on_failure` and `expect_success_within`. The handler "page" keeps what it is sent.

use std::sync::{Arc, Mutex};

use scheduler_runtime::{Alert, AlertKind, HealthProblemKind, SchedulerBuilder};

use super::*;

#[derive(Clone, Default)]
struct Pager(Arc<Mutex<Vec<Alert>>>);

impl Pager {
    fn set_up(&self, builder: SchedulerBuilder) -> SchedulerBuilder {
        let page = |State(pager): State<Self>, Data(alert): Data<Alert>| async move {
            pager.0.lock().unwrap().push(alert);
        };
        let broken = |ctx: JobContext, State(log): State<Log>| async move {
            log.note(&ctx);
            Err::<(), _>("the pager is flat")
        };
        handlers(builder).state(self.clone()).handler("page", page).handler("broken", broken)
    }

    async fn rig(&self) -> Rig {
        Rig::with(MIDNIGHT, |builder| self.set_up(builder).on_failure("page")).await
    }

    /// Each as `seconds: sentence`.
    fn sent(&self) -> Vec<String> {
        let show =
            |alert: &Alert| format!("{}: {alert}", (alert.raised_at() - wall(0.0)).num_seconds());
        self.0.lock().unwrap().iter().map(show).collect()
    }

    fn last(&self) -> Alert {
        self.0.lock().unwrap().last().unwrap().clone()
    }
}

async fn is_overdue(rig: &Rig) -> bool {
    let health = rig.health().await;
    let is_listed =
        health.problems().iter().any(|own| own.kind() == HealthProblemKind::OverdueJobs);
    assert_eq!(
        (health.overdue_jobs(), rig.info("a").await.is_overdue()),
        (is_listed.into(), is_listed)
    );
    is_listed
}

#[apply(everywhere)]
async fn only_a_final_failure_raises_one_and_it_says_which_run_and_why() {
    let pager = Pager::default();
    let rig = pager.rig().await;
    rig.ended(flaky("recovers", 0.0, 1).retries(1).backoff(secs(0.1))).await;
    rig.until(10.0).await;
    rig.put(flaky("a", 1.0, 9).retries(1).backoff(secs(0.1))).await;
    let run = rig.run_now("a").await.unwrap().await.info().run_id();
    rig.until(20.0).await;
    assert_eq!(pager.sent(), [r#"12: job "a" failed: no"#]);
    let alert = pager.last();
    assert_eq!((alert.kind(), alert.run_id(), alert.attempts()), (AlertKind::Failed, Some(run), 2));
    assert_eq!((alert.job_id(), alert.scheduled_at()), ("a", Some(wall(10.0))));
}

#[apply(everywhere)]
async fn a_timeout_a_panic_and_a_workflow_raise_one_each_and_a_cancellation_none() {
    let pager = Pager::default();
    let rig = pager.rig().await;
    rig.ended(hanging("slow").timeout(secs(1.0))).await;
    let cancelled = rig.submit(hanging("cancelled")).await;
    rig.until(2.0).await;
    rig.cancel(cancelled.run_id()).await.unwrap();
    rig.ended(Job::workflow("flow", [Step::for_handler("s", "work").data((1.0, 9))])).await;
    rig.until(4.0).await;
    rig.put(rig.doing("boom", async |_, _| panic!("boom")).trigger(once(0.0))).await;
    rig.until(5.0).await;
    let flow = r#"3: job "flow" failed: step "s" failed: no"#;
    assert_eq!(
        pager.sent(),
        [r#"1: job "slow" timed out"#, flow, r#"4: job "boom" panicked: boom"#]
    );
}

#[apply(everywhere)]
async fn a_jobs_own_handler_takes_the_schedulers_place_and_an_alert_that_fails_raises_none() {
    let pager = Pager::default();
    let rig = pager.rig().await;
    rig.keep_history();
    rig.ended(flaky("silent", 0.0, 9).on_failure("-")).await;
    for id in ["a", "b"] {
        rig.ended(flaky(id, 0.0, 9).on_failure("broken")).await;
    }
    rig.until(100.0).await;
    assert_eq!(
        (pager.sent().len(), rig.count_runs(all().handler("broken")).await.unwrap()),
        (0, 2)
    );
    assert_eq!(rig.retry_all(all().handler("broken")).await.unwrap().retried(), 2);
}

#[apply(everywhere)]
async fn a_handler_that_does_not_exist_is_refused() {
    let error = rig().await.add(task("a", 0.0).on_failure("wrk")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert!(error.to_string().contains(r#"did you mean "work"?"#), "{error}");
}

#[apply(on_stores)]
async fn an_alert_waits_in_the_store_for_a_node_with_its_handler() {
    let (pager, rig) = (Pager::default(), rig().await);
    let with_pager = || rig.another(node("pager"), |builder| pager.set_up(builder));
    with_pager().await.shutdown().await;
    let failing = rig.another(node("failing"), handlers).await;
    failing.ended(flaky("a", 1.0, 9).on_failure("page")).await;
    failing.shutdown().await;
    rig.until(50.0).await;
    let _back = with_pager().await;
    rig.until(51.0).await;
    assert_eq!(pager.sent(), [r#"1: job "a" failed: no"#]);
}

#[apply(on_stores)]
async fn a_run_that_is_given_up_raises_one() {
    let (pager, rig) = (Pager::default(), Rig::new().await);
    let start = || rig.another(node("n"), |builder| pager.set_up(builder).on_failure("page"));
    let mut node = start().await;
    node.submit(hanging("killer")).await;
    for round in 1..=3 {
        rig.until(f64::from(round) * 100.0).await;
        node.crash().await;
        node = start().await;
    }
    rig.until(400.0).await;
    assert_eq!(pager.sent().len(), 1);
    assert_eq!(pager.last().reason(), "failed: given up after 3 nodes were lost while running it");
}

#[apply(everywhere)]
async fn a_job_that_hangs_and_skips_every_slot_alerts_once_until_it_recovers() {
    let pager = Pager::default();
    let rig = pager.rig().await;
    let every_ten = cron("*/10 * * * * *");
    let job = rig.doing("a", async |_, earlier| {
        tokio::time::sleep(secs(if earlier % 2 == 1 { 95.0 } else { 1.0 })).await;
        Ok(())
    });
    rig.put(job.trigger(every_ten).expect_success_within(secs(30.0))).await;
    rig.until(40.5).await;
    assert_eq!(
        (is_overdue(&rig).await, rig.info("a").await.success_due_at()),
        (false, Some(wall(41.0)))
    );
    rig.until(114.0).await;
    assert!(is_overdue(&rig).await);
    assert_eq!(pager.sent(), [r#"41: job "a" has had no success for 30 seconds"#]);
    let hung = rig.info("a").await.running()[0].run_id();
    assert_eq!((pager.last().kind(), pager.last().run_id()), (AlertKind::Overdue, Some(hung)));

    rig.until(116.0).await;
    assert!(!is_overdue(&rig).await);
    rig.until(200.0).await;
    assert_eq!(pager.sent()[1..], [r#"151: job "a" has had no success for 30 seconds"#]);
}

#[apply(everywhere)]
async fn a_pause_suspends_the_expectation_and_a_removal_ends_it() {
    let pager = Pager::default();
    let rig = pager.rig().await;
    for id in ["a", "removed"] {
        rig.put(task(id, 0.0).expect_success_within(secs(30.0))).await;
    }
    rig.until(20.0).await;
    rig.pause("a").await.unwrap();
    rig.remove("removed").await.unwrap();
    rig.until(100.0).await;
    assert!(!is_overdue(&rig).await);
    rig.resume("a").await.unwrap();
    rig.until(500.0).await;
    assert_eq!(pager.sent(), [r#"130: job "a" has had no success for 30 seconds"#]);
}

#[apply(on_stores)]
async fn an_orphan_alerts_once_however_many_nodes_see_it() {
    let (pager, rig) = (Pager::default(), Rig::new().await);
    let set_up = |builder| pager.set_up(builder).on_failure("page");
    let job = rig.quick("a").trigger(cron("*/10 * * * * *")).expect_success_within(secs(60.0));
    let owner = rig.another(node("owner"), |builder| set_up(builder).job(job)).await;
    rig.shutdown().await;
    let others = [rig.another(node("one"), set_up).await, rig.another(node("two"), set_up).await];
    rig.until(15.0).await;
    owner.shutdown().await;
    rig.until(200.0).await;
    assert_eq!(pager.sent(), [r#"70: job "a" has had no success for 1 minute"#]);
    assert!(is_overdue(&others[1]).await);
}
