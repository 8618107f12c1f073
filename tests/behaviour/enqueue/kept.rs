//! Which ended runs memory keeps.

use scheduler_runtime::{Data, Job, JobContext, RunId};

use super::support::*;

/// Its handler's output is a string of as many bytes as its data says.
async fn with_writer() -> Rig {
    let write = |ctx: JobContext, Data(bytes): Data<usize>| async move {
        ctx.set_output("x".repeat(bytes));
    };
    Rig::with(MIDNIGHT, |builder| builder.handler("write", write)).await
}

/// Has this many runs end in turn, and counts those that are found, which must be the latest.
async fn kept_of(runs: usize, output_bytes: usize) -> usize {
    let (rig, mut ids) = (with_writer().await, Vec::<RunId>::new());
    for _ in 0..runs {
        let job = Job::for_handler("a", "write").data(output_bytes);
        ids.push(rig.submit(job).await.await.info().run_id());
    }
    let mut found = Vec::new();
    for id in ids {
        found.push(rig.find_run(id).await.unwrap().is_some());
    }
    assert!(found.is_sorted());
    found.into_iter().filter(|is_found| *is_found).count()
}

#[tokio::test(start_paused = true)]
async fn the_latest_ten_thousand() {
    assert_eq!(kept_of(10_050, 1).await, 10_000);
}

#[tokio::test(start_paused = true)]
async fn as_far_as_their_outputs_fit_in_32_mebibytes() {
    assert_eq!(kept_of(70, 512 << 10).await, 64);
}

#[tokio::test(start_paused = true)]
async fn a_triggers_run_only_if_the_history_has_it() {
    let builder = scheduler_runtime::Scheduler::builder().no_discovery();
    let job = Job::new("a", || tokio::time::sleep(secs(2.0))).trigger(rate(10.0));
    let scheduler = builder.job(job).start().await.unwrap();
    for is_kept in [false, true] {
        tokio::time::sleep(secs(1.0)).await;
        let run = scheduler.job("a").await.unwrap().unwrap().running()[0].run_id();
        assert!(scheduler.wait_for(run).await.unwrap().outcome().is_success());
        assert_eq!(scheduler.find_run(run).await.unwrap().is_some(), is_kept);
        scheduler.keep_history();
        tokio::time::sleep(secs(8.0)).await;
    }
}
