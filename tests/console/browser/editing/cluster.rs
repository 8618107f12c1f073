//! A console that is attached to a store, as that of `scheduler console` is.

use scheduler_console::Console;
use scheduler_runtime::{Job, Scheduler, Store};
use serde_json::json;
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

use crate::page::Page;
use crate::site::serve;

struct Cluster {
    node: Scheduler,
    attached: Scheduler,
    url: String,
    runtime: Runtime,
    _directory: TempDir,
}

impl Cluster {
    fn in_shanghai() -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let directory = TempDir::new().unwrap();
        let location = format!("sqlite:{}/jobs.db", directory.path().display());
        let (node, attached) = runtime.block_on(async {
            let node = Scheduler::builder().store(Store::open(&location).await.unwrap());
            let node = node.zone("Asia/Shanghai".parse().unwrap()).handler("email", || async {});
            let node = node.start().await.unwrap();
            node.add(Job::for_handler("digest", "email")).await.unwrap();
            (node, Scheduler::attach(Store::open_existing(&location).await.unwrap()).await.unwrap())
        });
        let url = serve(&runtime, Console::guarded_by_app(attached.clone()).router());
        Self { node, attached, url, runtime, _directory: directory }
    }
}

#[test]
fn a_blank_zone_is_shown_previewed_and_stored_as_that_of_the_nodes() {
    let cluster = Cluster::in_shanghai();
    let page = Page::open(&format!("{}/#/edit?id=digest", cluster.url));
    page.click("Add trigger");
    page.fill("Expression", "0 9 * * *");
    assert_eq!(page.eval("document.querySelector('[name=zone]').placeholder"), "Asia/Shanghai");
    page.sees_in(".preview", "09:00:00 +08:00");
    page.click("Add trigger");
    page.set("triggers[1].kind", "at");
    page.set("triggers[1].at", "2090-01-31 09:00");
    page.click("Save changes");
    page.sees("Saved digest");

    let job = cluster.runtime.block_on(cluster.node.job("digest")).unwrap().unwrap();
    let triggers: Vec<_> = job.triggers().iter().map(|own| json!(own.trigger())).collect();
    assert_eq!(triggers[0]["zone"], "Asia/Shanghai");
    assert_eq!(job.triggers()[1].next_time(), "2090-01-31T09:00:00+08:00".parse().ok());
}

#[test]
fn run_now_with_no_live_node_says_that_the_run_waits_for_one() {
    let cluster = Cluster::in_shanghai();
    cluster.runtime.block_on(cluster.node.shutdown());
    let page = Page::open(&format!("{}/#/job?id=digest", cluster.url));
    page.click("Run now digest");
    page.sees_in("#toasts", "No node is live, so the run of digest waits for one");
    assert!(!page.text().contains("Started"));
    let job = cluster.runtime.block_on(cluster.attached.job("digest")).unwrap().unwrap();
    assert_eq!(job.waiting().len(), 1);
}
