//! `Scheduler::edit` changes only what it is given, and only in a job that nobody else has changed.

use scheduler_runtime::serde_json::json;
use scheduler_runtime::{Data, Error, ErrorKind, Job, JobContext, JobState, State};

use crate::rig::*;

async fn count(ctx: JobContext, State(log): State<Log>, Data(n): Data<u32>) -> Result<(), Error> {
    log.note(&ctx);
    ctx.save_data(n + 1)
}

async fn counting() -> Rig {
    Rig::with(MIDNIGHT, |builder| builder.handler("count", count).handler("other", count)).await
}

fn counter() -> Job {
    Job::for_handler("a", "count")
}

#[apply(everywhere)]
async fn an_edit_without_data_keeps_what_runs_saved_before_and_after_the_job_was_seen() {
    let rig = counting().await;
    rig.put(counter().data(0).trigger(rate(10.0))).await;
    rig.until(5.0).await;
    let seen = rig.info("a").await;
    rig.until(15.0).await;

    rig.edit(&seen, counter().retries(2).trigger(rate(10.0))).await.unwrap();

    let job = rig.info("a").await;
    assert_eq!((job.data(), job.given_data()), (Some(&json!(2)), Some(&json!(0))));
    assert_eq!(job.next_time(), Some(wall(20.0)));
    assert_ne!(job.policies(), seen.policies());
}

#[apply(everywhere)]
async fn an_edit_with_data_drops_what_runs_saved_even_if_it_is_the_given_data() {
    let rig = counting().await;
    rig.put(counter().data(0)).await;
    rig.run_now("a").await.unwrap().await;

    rig.edit(&rig.info("a").await, counter().data(0)).await.unwrap();

    assert_eq!(rig.info("a").await.data(), Some(&json!(0)));
}

#[apply(everywhere)]
async fn a_finished_one_shot_runs_again_only_if_an_edit_changes_its_trigger() {
    let rig = counting().await;
    rig.put(counter().data(0).trigger(once(1.0))).await;
    rig.until(2.0).await;
    for job in [counter(), counter().data(7), Job::for_handler("a", "other")] {
        rig.edit(&rig.info("a").await, job.trigger(once(1.0))).await.unwrap();
        assert_eq!(rig.info("a").await.state(), JobState::Finished);
    }

    rig.edit(&rig.info("a").await, counter().trigger(once(3.0))).await.unwrap();
    rig.until(9.0).await;
    assert_eq!(rig.starts("a"), [1.0, 5.0]);
}

#[apply(everywhere)]
async fn an_edit_of_a_job_that_has_changed_is_refused_and_names_what_changed() {
    let rig = counting().await;
    for (part, theirs) in [
        ("handler", Job::for_handler("a", "other")),
        ("group", counter().group("g")),
        ("policies", counter().retries(1)),
        ("data", counter().data(1)),
        ("triggers", counter().trigger(once(9.0))),
    ] {
        rig.replace(counter()).await.unwrap();
        let seen = rig.info("a").await;
        rig.edit(&seen, theirs).await.unwrap();

        let error = rig.edit(&seen, counter().group("mine")).await.unwrap_err();

        let message = format!("job \"a\" has had its {part} changed since it was looked up");
        assert_eq!((error.kind(), error.to_string()), (ErrorKind::Conflict, message));
        assert_ne!(rig.info("a").await.group(), Some("mine"));
    }
}

#[apply(everywhere)]
async fn an_edit_keeps_a_pause_and_neither_renames_nor_brings_back_a_job() {
    let rig = counting().await;
    rig.put(counter()).await;
    let seen = rig.info("a").await;
    rig.pause("a").await.unwrap();
    rig.edit(&seen, counter()).await.unwrap();
    assert!(rig.info("a").await.is_paused());

    assert_eq!(rig.edit(&seen, counter().id("b")).await.unwrap_err().kind(), ErrorKind::Invalid);
    rig.remove("a").await.unwrap();
    assert_eq!(rig.edit(&seen, counter()).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert!(rig.job("a").await.unwrap().is_none());
}
