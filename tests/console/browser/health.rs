//! The page agrees with the scheduler's health, and says what waits when no node is live.

use std::time::Duration;

use axum::http::StatusCode;
use scheduler_runtime::{Job, Scheduler, Step, Store, Zone};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::geometry::first;
use crate::page::Page;
use crate::site::{Site, new_runtime, wait_for_cancel};

const ATTENTION: &str = "[aria-label='Needs attention']";

/// A store, a console that is attached to it, and a node on a runtime that a test can end.
struct Cluster {
    site: Site,
    url: String,
    _directory: TempDir,
}

struct Node {
    scheduler: Scheduler,
    runtime: Runtime,
}

impl Cluster {
    fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let url = format!("sqlite:{}/jobs.db", directory.path().display());
        let site =
            Site::of(async { Scheduler::attach(Store::open(&url).await.unwrap()).await.unwrap() });
        Self { site, url, _directory: directory }
    }

    fn start_node(&self, lease: Duration, jobs: impl IntoIterator<Item = Job>) -> Node {
        let runtime = new_runtime();
        let scheduler = runtime.block_on(async {
            let store = Store::open(&self.url).await.unwrap().node_name("blue").lease(lease);
            let builder = Scheduler::builder().store(store).zone("Asia/Tokyo".parse().unwrap());
            let builder = builder.handler("slow", wait_for_cancel);
            jobs.into_iter().fold(builder, |builder, job| builder.job(job)).start().await.unwrap()
        });
        Node { scheduler, runtime }
    }
}

const LONG_LEASE: Duration = Duration::from_secs(600);

fn api(page: &Page, site: &Site, route: &str) -> Value {
    page.eval(&format!("fetch('{}/api/{route}').then((answer) => answer.json())", site.url))
}

#[test]
fn with_every_node_dead_each_view_says_so_and_nothing_is_running() {
    let cluster = Cluster::new();
    let site = &cluster.site;
    let node = cluster.start_node(Duration::from_secs(2), [Job::new("declared", || async {})]);
    site.add(Job::for_handler("export", "slow"));
    site.add(Job::for_handler("digest", "slow"));
    site.add(Job::workflow("flow", [Step::for_handler("load", "slow")]));
    let flow = format!("/workflow?id={}", site.start_run("flow"));
    site.start_run("export");
    let page = site.open(&flow);
    page.has(1, "[aria-label='load: Running']");
    page.wait_for("the run", || !site.job("export").unwrap().running().is_empty());
    // Its tasks are dropped where they are, as in a crash.
    drop(node.runtime);

    page.paints(".notices", "No node is live");
    page.has(1, "[aria-label='load: Node lost']");
    site.start_run("digest");
    let views = [
        ("/jobs", ".jobs", "Node lost"),
        ("/job?id=export", ".strip", "waits for a node to recover it"),
        ("/job?id=digest", ".strip", "waits for a node"),
        ("/runs", "h1", "Runs"),
        ("/nodes", "[aria-label=Nodes]", "No job runs until"),
        ("/", ATTENTION, "export"),
    ];
    for (fragment, selector, text) in views {
        page.visit(&site.address(fragment));
        page.paints(selector, text);
        page.paints("main", "No node is live");
        assert_eq!(page.count(".badge.busy, .mark.busy, .run.busy, .tile.busy"), 0, "{fragment}");
    }
    page.has(1, "h1 .mark.bad");
    ["digest", "declared"].into_iter().for_each(|id| page.paints(ATTENTION, id));
    // On a slow machine the lag could become a problem too, and its reason keeps changing.
    let health = site.runtime.block_on(site.scheduler.health()).max_lag(Duration::MAX);
    assert_eq!(health.problems().len(), 2);
    health.problems().iter().for_each(|own| page.paints(".health", own.reason()));

    let _node = cluster.start_node(LONG_LEASE, [Job::new("declared", || async {})]);
    page.paints(".health", "Scheduler healthy");
    page.has(0, ".notice");
}

#[test]
fn a_paused_orphan_shows_its_pause_and_can_be_resumed() {
    let cluster = Cluster::new();
    let site = &cluster.site;
    let old = cluster.start_node(LONG_LEASE, [Job::new("retired", || async {})]);
    old.runtime.block_on(old.scheduler.shutdown());
    let _new = cluster.start_node(LONG_LEASE, []);
    let page = site.open("/");
    page.paints("h1", "1 job is orphaned");
    page.click("Pause retired");
    let views = [("/", ATTENTION), ("/jobs?state=paused", ".jobs"), ("/job?id=retired", ".about")];
    for (fragment, selector) in views {
        page.visit(&site.address(fragment));
        page.paints(selector, "Paused");
        page.paints(selector, "Orphaned");
        page.until(&first("[aria-label='Resume retired']"));
    }
    page.click("Resume retired");
    page.until(&first("[aria-label='Pause retired']"));
    assert!(!site.job("retired").unwrap().is_paused());
}

#[test]
fn nodes_show_their_zone_rules_and_a_warning_when_those_differ() {
    let cluster = Cluster::new();
    let site = &cluster.site;
    let _node = cluster.start_node(LONG_LEASE, []);
    let page = site.open("/nodes");
    page.paints(".nodes", "Asia/Tokyo");
    page.paints(".nodes", Zone::rules_version());
    page.paints(".health", Zone::rules_version());

    // One build has one version of the rules.
    let reason = "the nodes have different time zone rules (2025b, 2026f)";
    let mut health = api(&page, site, "health");
    health["warnings"] = json!([{ "kind": "zone_rules_differ", "reason": reason }]);
    let mut overview = api(&page, site, "overview");
    overview["health"] = health.clone();
    let answers = [("health", (StatusCode::OK, health)), ("overview", (StatusCode::OK, overview))];
    site.front.answers.lock().extend(answers);
    page.click("Overview");
    page.has(1, "h1 .mark.good");
    page.paints(".notice.warn", reason);
    page.click("Nodes");
    page.paints(".nodes", "blue");
    page.paints(".notice.warn", reason);
}

#[test]
fn the_overview_is_green_only_while_the_api_says_healthy() {
    let site = Site::new();
    let page = site.open("/");
    page.has(1, "h1 .mark.good");
    let mut overview = api(&page, &site, "overview");
    let kinds =
        ["lagging", "source_failing", "source_failing", "maintenance_failing", "a_new_kind"];
    let reason = |n| format!("reason <b>{n}</b>");
    let problem = |(n, kind)| json!({ "kind": kind, "reason": reason(n) });
    overview["health"]["problems"] = kinds.into_iter().enumerate().map(problem).collect();
    overview["health"]["healthy"] = false.into();
    site.front.answers.lock().insert("overview", (StatusCode::OK, overview));
    page.click("1h");
    page.has(1, "h1 .mark.bad");
    page.paints("h1", "maintenance is failing");
    (0..kinds.len()).for_each(|n| page.paints(".health", &reason(n)));

    site.front.answers.lock().clear();
    page.click("6h");
    page.has(1, "h1 .mark.good");
    let error = json!({ "error": { "kind": "unavailable", "message": "connection refused" } });
    *site.front.outage.lock() = Some((StatusCode::SERVICE_UNAVAILABLE, error));
    page.click("24h");
    page.paints("h1", "The store can't be reached");
    assert!(!page.text().contains("healthy"));
}
