//! What the program leaves of a SQLite file.

use scheduler_runtime::Job;
use tokio::task::JoinSet;

use crate::support::*;

#[tokio::test]
async fn eight_processes_make_a_missing_file_at_once() {
    for _ in 0..5 {
        let site = Site::new();
        let start = |_| {
            let mut command = site.program(&["migrate"]);
            async move { finish(&mut command).await }
        };
        for said in JoinSet::from_iter((0..8).map(start)).join_all().await {
            said.exits(0);
        }
    }
}

#[tokio::test]
async fn a_change_is_in_the_file_itself_once_the_program_has_ended() {
    let (site, copy) = (Site::new(), Site::new());
    let node = site.node([Job::for_handler("job", "idle")]).await;
    node.shutdown().await;

    site.ask(&["pause", "job"]).await.exits(0);

    let [from, to] = [&site, &copy].map(|own| own.directory.path().join("jobs.db"));
    std::fs::copy(from, to).unwrap();
    assert_eq!(copy.ask(&["show", "job", "--json"]).await.json()["state"], "paused");
}
