//! Limits among the nodes of a store.

use scheduler_runtime::{Scope, Store};

use super::*;

fn polling(store: Store) -> Store {
    store.poll_interval(secs(1.0))
}

#[apply(on_stores)]
async fn a_limit_counts_over_the_cluster_unless_it_is_per_node() {
    let limits = || {
        [
            at_once("cluster", 2),
            at_once("node", 2).per_node(),
            Limit::new("rate").rate(3, secs(99.0)),
        ]
    };
    let rig = limited(limits()).await;
    let _other = rig.another(polling, declare(limits())).await;
    for limit in ["cluster", "node", "rate"] {
        rig.enqueue_all((0..9).map(|n| task(&format!("{limit}{n}"), 50.0).limit(limit)))
            .await
            .unwrap();
    }
    rig.until(5.0).await;
    assert_eq!(rig.counts().await, "cluster 2+7, node 4+5, rate 3+6");
}

#[apply(on_stores)]
async fn the_last_new_declaration_wins_and_a_change_outlasts_a_restart() {
    let rig = limited([at_once("pool", 1)]).await;
    let restart = async |runs| {
        _ = rig.another(|store| store, declare([at_once("pool", runs)])).await.shutdown().await
    };
    let in_force = async || rig.limits().await.unwrap()[0].limit().max_concurrent().unwrap();
    rig.set_limit(at_once("pool", 5)).await.unwrap();
    restart(1).await;
    assert_eq!(in_force().await, 5);
    restart(2).await;
    assert_eq!(in_force().await, 2);
    restart(1).await;
    assert_eq!(in_force().await, 1);
}

#[apply(on_stores)]
async fn a_process_that_declares_no_limit_can_name_and_change_one() {
    let rig = rig().await;
    let _declarer = rig.another(|store| store, declare([at_once("pool", 0)])).await;
    let run = rig.submit(task("a", 0.0).limit("pool")).await;
    rig.until(5.0).await;
    rig.set_limit(at_once("pool", 1)).await.unwrap();
    assert_eq!(run.await.started_at(), Some(wall(5.0)));
}

#[apply(on_stores)]
async fn a_crash_frees_the_permit_when_its_lease_runs_out() {
    let rig = Rig::with(MIDNIGHT, |builder| builder).await;
    let short = |store| polling(store).lease(secs(30.0));
    let lost = rig.another(short, declare([at_once("one", 1)])).await;
    lost.submit(hanging("lost").limit("one").recovery(scheduler_runtime::Recovery::Abandon)).await;
    rig.until(1.0).await;
    lost.submit(task("next", 0.0).limit("one")).await;
    // The rig's crash hides the tables one by one, which a claim must not see.
    rig.until(1.5).await;
    lost.crash().await;
    let _other = rig.another(short, handlers).await;
    rig.until(20.0).await;
    assert_eq!(rig.counts().await, "one 1+1");
    rig.until(60.0).await;
    assert_eq!((rig.timeline(), rig.counts().await), ("lost@0 next@30".into(), "one 0+0".into()));
}

#[apply(on_stores)]
async fn a_job_in_a_nodes_memory_shares_the_limits_that_are_per_node_and_no_others() {
    let rig = Rig::with(MIDNIGHT, |builder| builder).await;
    let node =
        rig.another(polling, declare([at_once("cpu", 1).per_node(), at_once("cluster", 1)])).await;
    let error = node.enqueue(task("a", 0.0).scope(Scope::Node).limit("cluster")).await.unwrap_err();
    assert!(error.to_string().contains("`per_node`"), "{error}");

    node.submit(task("stored", 5.0).limit("cpu")).await;
    rig.until(1.0).await;
    node.enqueue_all(["b", "c"].map(|id| task(id, 5.0).scope(Scope::Node).limit("cpu")))
        .await
        .unwrap();
    rig.until(2.0).await;
    assert_eq!(node.counts().await, "cluster 0+0, cpu 1+2");
    rig.until(6.5).await;
    rig.set_limit(at_once("cpu", 2).per_node()).await.unwrap();
    rig.until(9.0).await;
    assert_eq!(rig.timeline(), "stored@0 b@5 c@7");
}

#[apply(on_stores)]
async fn keys_that_are_no_longer_in_use_leave_no_rows() {
    let rig = Rig::with(MIDNIGHT, |builder| builder).await;
    let limit = Limit::new("leftovers").concurrency(1).rate(1, secs(5.0));
    let node = rig.another(|store| polling(store).retention(secs(20.0)), declare([limit])).await;
    let rows = async || {
        let touch = |table, column| {
            format!("UPDATE {table} SET namespace = namespace WHERE {column} LIKE '%leftovers%'")
        };
        let lanes = rig.tamper(touch("scheduler_lanes", "definition")).await;
        (lanes, rig.tamper(touch("scheduler_rates", "limit_name")).await)
    };
    let job = |n: u32| task(&n.to_string(), 0.0).limit_by("leftovers", n % 20);
    let last = node.enqueue_all((0..41).map(job)).await.unwrap().pop().unwrap();
    node.cancel(last.run_id()).await.unwrap();
    rig.until(1.0).await;
    assert_eq!(rows().await, (20, 20));
    rig.until(25.0).await;
    assert_eq!((rig.log.all().len(), rows().await), (40, (0, 0)));
}
