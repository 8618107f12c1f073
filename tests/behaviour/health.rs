//! Each thing that makes a scheduler unhealthy shows with its reason, on a node and from outside.

use scheduler_runtime::{Health, HealthProblemKind, Job, JobState, Limit, Scheduler, Zone};

use crate::rig::*;

pub fn problems(health: &Health) -> Vec<(HealthProblemKind, String)> {
    assert_eq!(health.is_healthy(), health.problems().is_empty());
    Vec::from_iter(health.problems().iter().map(|own| (own.kind(), own.reason().to_owned())))
}

impl Rig {
    /// The health that `scheduler health` would find.
    pub async fn health_from_outside(&self) -> Health {
        let tool = Scheduler::attach(self.store.clone().unwrap()).await.unwrap();
        let health = tool.health().await;
        tool.shutdown().await;
        health
    }
}

#[apply(everywhere)]
async fn work_that_waits_past_the_limit_is_a_problem() {
    let rig = Rig::with(MIDNIGHT, |builder| builder.max_concurrent_runs(1)).await;
    rig.put(rig.lasting("long", 100.0).trigger(once(0.0))).await;
    rig.put(rig.quick("late").trigger(once(1.0))).await;
    rig.until(61.0).await;
    assert_eq!(problems(&rig.health().await), []);
    assert!(!rig.health().await.max_lag(secs(59.0)).is_healthy());

    rig.until(62.0).await;
    let reason = "due work has waited 61s for a node or for room, and the limit is 60s";
    assert_eq!(problems(&rig.health().await), [(HealthProblemKind::Lagging, reason.into())]);
}

#[apply(everywhere)]
async fn a_run_under_a_limit_lags_only_while_that_has_room() {
    let limit = Limit::new("tenant").concurrency(1);
    let rig = Rig::with(MIDNIGHT, |builder| builder.max_concurrent_runs(1).limit(limit)).await;
    rig.put(rig.lasting("long", 100.0).limit_by("tenant", "a").trigger(once(0.0))).await;
    rig.until(1.0).await;
    for key in ["a", "b"] {
        assert_eq!(rig.health().await.lag(), secs(0.0));
        rig.put(rig.quick(key).limit_by("tenant", key)).await;
        rig.run_now(key).await.unwrap();
        tokio::time::sleep(secs(7.0)).await;
    }
    assert_eq!(rig.health().await.lag(), secs(7.0));
}

#[tokio::test(start_paused = true)]
async fn a_scheduler_in_memory_is_not_healthy_once_it_has_stopped() {
    let rig = Rig::new().await;
    assert_eq!((rig.health().await.is_healthy(), rig.health().await.live_nodes()), (true, None));
    rig.shutdown().await;
    assert_eq!(rig.health().await.problems()[0].kind(), HealthProblemKind::NoLiveNode);
}

#[apply(on_stores)]
async fn no_live_node_and_an_orphaned_job_are_problems() {
    let rig = Rig::declaring(lasting("report", 0.0).trigger(cron("@daily"))).await;
    assert_eq!(problems(&rig.health_from_outside().await), []);
    rig.pause("report").await.unwrap();
    rig.shutdown().await;

    let reason = r#"job "report" is orphaned: no live node has its code"#;
    let orphan = (HealthProblemKind::OrphanedJobs, reason.to_owned());
    let no_node = (HealthProblemKind::NoLiveNode, "no node is live, so no job runs".to_owned());
    assert_eq!(problems(&rig.health_from_outside().await), [no_node, orphan.clone()]);

    let other = rig.another(|store| store, |builder| builder).await;
    let (health, job) = (other.health().await, other.info("report").await);
    assert_eq!((health.live_nodes(), health.orphaned_jobs()), (Some(1), 1));
    assert_eq!(problems(&health), [orphan]);
    assert_eq!((job.state(), job.is_paused()), (JobState::Orphaned, true));
    other.remove("report").await.unwrap();
    assert_eq!(problems(&other.health().await), []);
}

#[apply(on_stores)]
async fn nodes_tell_their_zones_and_differing_rules_draw_a_warning() {
    let shanghai: Zone = "Asia/Shanghai".parse().unwrap();
    let rig = Rig::new().await;
    rig.until(1.0).await;
    let _newer = rig.another(|store| store, |builder| builder.zone(shanghai)).await;
    let nodes = rig.nodes().await.unwrap();
    assert_eq!((nodes[0].zone(), nodes[1].zone()), (Some(Zone::UTC), Some(shanghai)));
    assert_eq!(nodes[0].zone_rules(), Some(Zone::rules_version()));
    let tool = Scheduler::attach(rig.store.clone().unwrap()).await.unwrap();
    assert_eq!(tool.node_zone().await.unwrap(), Some(shanghai));
    assert_eq!(rig.node_zone().await.unwrap(), Some(Zone::UTC));
    assert_eq!(rig.health().await.warnings(), []);

    let id = nodes[0].id();
    rig.tamper(format!("UPDATE scheduler_nodes SET zone_rules = '2019a' WHERE id = {id}")).await;

    let health = tool.health().await;
    assert_eq!((health.is_healthy(), health.zone_rules()), (true, Zone::rules_version()));
    let [warning] = &health.warnings()[..] else { panic!("{health:?}") };
    assert_eq!(warning.kind(), HealthProblemKind::ZoneRulesDiffer);
    assert!(warning.reason().contains(&format!("(2019a, {})", Zone::rules_version())));
}

#[apply(on_stores)]
async fn a_job_whose_handler_no_live_node_has_is_a_problem() {
    let rig = Rig::new().await;
    let with = |name| rig.another(|store| store, move |own| own.handler(name, || async {}));
    let (old, unused) = (with("mail").await, with("unused").await);
    old.add(Job::for_handler("welcome", "mail").trigger(cron("@daily"))).await.unwrap();
    let _renamed = with("email").await;
    unused.shutdown().await;
    assert_eq!(problems(&rig.health().await), []);

    old.shutdown().await;
    let reason = r#"no live node has the handler "mail", which job "welcome" needs"#;
    for health in [rig.health().await, rig.health_from_outside().await] {
        assert!(!health.is_healthy());
        assert_eq!(problems(&health), [(HealthProblemKind::MissingHandler, reason.into())]);
        assert_eq!(health.orphaned_jobs(), 0);
    }

    let _restored = with("mail").await;
    assert_eq!(problems(&rig.health().await), []);
}
