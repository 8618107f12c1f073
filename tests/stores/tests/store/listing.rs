//! Listing stored and node-scoped jobs as one.

use scheduler_runtime::{Job, JobFilter, JobState, Scheduler, Scope, Trigger};

use crate::support::*;

on_both_stores!(in_virtual_time:
    filters_and_pages_span_both_scopes,
    each_state_lists_the_jobs_that_are_in_it,
    a_node_scoped_job_hides_a_stored_one_of_its_id,
    a_replacement_moves_a_job_between_scopes,
);

/// Goes through pages of two, each of which must give the right total.
pub async fn listed(node: &Scheduler, filter: JobFilter) -> Vec<String> {
    let (mut ids, mut totals, mut next) = (Vec::new(), Vec::new(), Some(filter.limit(2)));
    while let Some(filter) = next {
        totals.push(node.count_jobs(filter.clone()).await.unwrap());
        let page = node.jobs(filter).await.unwrap();
        ids.extend(page.jobs().iter().map(|job| job.id().to_owned()));
        next = page.next_page();
    }
    assert_eq!(totals, vec![ids.len(); ids.len().div_ceil(2).max(1)], "{ids:?}");
    ids
}

async fn filters_and_pages_span_both_scopes(world: &World<'_>) {
    let node = world.start().await;
    let ids = ["B", "a/1", "a/2", "a/3", "a0", "b/1", "b/2", "é"];
    for (number, id) in ids.into_iter().enumerate() {
        let job = Job::for_handler(id, if number < 6 { "note" } else { "echo" });
        let job = job.scope(if number % 3 == 0 { Scope::Node } else { Scope::Cluster });
        node.add(job.group(if number % 2 == 0 { "even" } else { "odd" })).await.unwrap();
    }
    let all = JobFilter::new;
    assert_eq!(listed(&node, all()).await, ids);
    assert_eq!(listed(&node, all().id_prefix("a/")).await, ["a/1", "a/2", "a/3"]);
    assert_eq!(listed(&node, all().search("b")).await, ["B", "b/1", "b/2"]);
    assert_eq!(listed(&node, all().handler("echo")).await, ["b/2", "é"]);
    assert_eq!(listed(&node, all().group("odd").id_prefix("a")).await, ["a/1", "a/3"]);
    assert!(listed(&node, all().group("none")).await.is_empty());
    assert_eq!(node.pause_group("odd").await.unwrap(), 4);
    assert_eq!(node.remove_group("even").await.unwrap(), 4);
    assert_eq!(listed(&node, all().state(JobState::Paused)).await, ["a/1", "a/3", "b/1", "é"]);
}

async fn each_state_lists_the_jobs_that_are_in_it(world: &World<'_>) {
    let gone = world.node().job(every("Orphaned", 9).group("g")).start().await.unwrap();
    gone.shutdown().await;
    let node = world.node().max_concurrent_runs(1).start().await.unwrap();
    let jobs = [
        once("Finished", 0),
        Job::for_handler("Running", "work").data(60).trigger(Trigger::at(at(1))),
        Job::for_handler("Waiting", "note"),
        Job::for_handler("OnRequest", "note"),
        once("Scheduled", 60),
        once("Paused", 60).group("g"),
    ];
    node.add_all(jobs).await.unwrap();
    node.pause_group("g").await.unwrap();
    world.pass(1).await;
    node.run_now("Waiting").await.unwrap();

    use JobState::*;
    for state in [Orphaned, Finished, Running, Waiting, OnRequest, Scheduled, Paused] {
        let id = format!("{state:?}");
        assert_eq!(info(&node, &id).await.state(), state);
        assert_eq!(listed(&node, JobFilter::new().state(state)).await, [id]);
    }
}

async fn a_node_scoped_job_hides_a_stored_one_of_its_id(world: &World<'_>) {
    world.node().job(every("job", 2).data("stored")).start().await.unwrap().shutdown().await;
    let node =
        world.node().job(every("job", 3).data("own").scope(Scope::Node)).start().await.unwrap();
    world.pass(4).await;
    assert_eq!(listed(&node, JobFilter::new()).await, ["job"]);
    assert_eq!(info(&node, "job").await.data(), Some(&json!("own")));
    assert_eq!(world.starts("job"), [3]);
}

async fn a_replacement_moves_a_job_between_scopes(world: &World<'_>) {
    let (node, other) = (world.start().await, world.start().await);
    for scope in [Scope::Cluster, Scope::Node, Scope::Cluster] {
        node.replace(every("job", 2).scope(scope)).await.unwrap();
        assert_eq!(exists(&other, "job").await, scope == Scope::Cluster);
    }
    world.pass(2).await;
    assert_eq!(world.starts("job"), [2]);
}
