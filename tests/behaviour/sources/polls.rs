use scheduler_runtime::{Data, ErrorKind, JobState, Outcome};

use super::*;

#[apply(everywhere)]
async fn the_first_poll_adds_a_job_of_each_mode() {
    let table = Table::with([
        ("cron", by_cron("*/4 * * * * *")),
        ("period", period(4.0)),
        ("plan", plan(3.0)),
        ("trigger", Mode::Trigger(delay(3.0).max_runs(2))),
        ("over", Mode::Trigger(rate(1.0).end(wall(0.0) - secs(1.0)))),
        ("deleted", period(1.0)),
    ]);
    table.soft_delete("deleted");
    let rig = following(table.source()).await;
    rig.until(9.0).await;
    assert_eq!(rig.starts("s/cron"), [4.0, 8.0]);
    assert_eq!(rig.starts("s/period"), [0.0, 4.0, 8.0]);
    assert_eq!(rig.starts("s/plan"), [3.0]);
    assert_eq!(rig.starts("s/trigger"), [0.0, 3.0]);
    assert_eq!(rig.starts("s/deleted"), NEVER);
    assert_eq!(rig.info("s/over").await.state(), JobState::Finished);
    assert_eq!((rig.failures(), table.marked().len()), (vec![], 1));
}

#[apply(everywhere)]
async fn a_job_has_its_objects_id_name_version_and_data() {
    let table = Table::new();
    table.force(SourceObject::new("a/b", -7, yearly()).name("Weekly").data("hello"));
    table.force(SourceObject::new(42, 0, yearly()));
    let source = table.source_for(|ctx: JobContext, Data(data): Data<String>| async move {
        let origin = ctx.origin().unwrap();
        let (source, id, name) = (origin.source(), origin.id(), origin.name());
        ctx.set_output(format!("{source} {id} {name} {} {data}", origin.version()));
    });
    let rig = following(source).await;
    rig.poll().await;
    let run = rig.run_now("s/a/b").await.unwrap().await;
    assert_eq!(run.output().unwrap(), "s a/b Weekly -7 hello");
    let job = rig.info("s/42").await;
    assert_eq!((job.group(), job.origin().unwrap().name()), (Some("s"), "42"));
}

#[apply(everywhere)]
async fn cron_goes_by_the_objects_zone_or_else_the_schedulers() {
    let table = Table::new();
    for (id, zone) in [("own", "Europe/Berlin"), ("blank", " ")] {
        table.save_with(id, by_cron("0 0 10 * * *"), |object| object.zone(zone));
    }
    let tokyo = "Asia/Tokyo".parse().unwrap();
    let rig = Rig::with(MIDNIGHT, |builder| builder.zone(tokyo).source(table.source())).await;
    rig.poll().await;
    assert_eq!(rig.info("s/own").await.next_time(), Some(wall(9.0 * 3600.0)));
    assert_eq!(rig.info("s/blank").await.next_time(), Some(wall(3600.0)));
}

#[apply(everywhere)]
async fn polls_come_every_five_minutes_by_default_however_long_they_take() {
    let table = Table::new();
    table.script(Call::List, [Act::Take(20.0)]);
    let rig = following(Source::new("s", table.clone(), note)).await;
    rig.until(1.0).await;
    table.save("a", period(1000.0));
    rig.until(601.0).await;
    assert_eq!(table.calls(Call::List), [0.0, 300.0, 600.0]);
    assert_eq!(rig.starts("s/a"), [300.0]);
}

#[apply(everywhere)]
async fn a_higher_version_replaces_the_job_and_keeps_the_timing_of_the_same_schedule() {
    let table = Table::with([("other", period(70.0)), ("same", period(70.0))]);
    let rig = following(table.source()).await;
    rig.until(1.0).await;
    table.save("other", period(30.0));
    table.save_with("same", period(70.0), |object| object.data(1).zone("Asia/Tokyo"));
    rig.until(150.0).await;
    assert_eq!(rig.starts("s/other"), [0.0, 70.0, 100.0, 130.0]);
    assert_eq!(rig.starts("s/same"), [0.0, 70.0, 140.0]);
    assert_eq!(rig.info("s/same").await.data(), Some(&1.into()));
    assert_eq!(rig.changes("s/same"), [JobChange::Added, JobChange::Updated]);
}

#[apply(everywhere)]
async fn the_same_version_or_a_lower_one_leaves_the_job_untouched() {
    let table = Table::with([("a", period(70.0))]);
    let rig = following(table.source()).await;
    let other = |version| SourceObject::new("a", version, period(1.0));
    for (second, object) in [(1.0, other(1)), (101.0, other(0)), (201.0, other(0).deleted(true))] {
        rig.until(second).await;
        table.force(object);
        table.notify("a");
    }
    rig.until(351.0).await;
    assert_eq!(rig.starts("s/a"), [0.0, 70.0, 140.0, 210.0, 280.0, 350.0]);
    assert_eq!(rig.changes("s/a"), [JobChange::Added]);
}

#[apply(everywhere)]
async fn an_object_that_is_deleted_or_left_out_loses_its_job_but_not_a_run_that_is_going() {
    let ids = ["erased", "flagged", "flagged at its version"];
    let table = Table::with(ids.map(|id| (id, period(95.0))));
    let rig = following(table.source_for(work)).await;
    rig.until(50.0).await;
    table.erase(ids[0]);
    table.soft_delete(ids[1]);
    table.force(SourceObject::new(ids[2], 1, period(95.0)).deleted(true));
    rig.until(101.0).await;
    assert_eq!(versions(&rig).await, NO_JOBS);
    rig.until(250.0).await;
    assert_eq!(ids.map(|id| rig.starts(&format!("s/{id}"))), [[0.0, 95.0]; 3]);
    assert_eq!(rig.outcomes(), vec![Outcome::Succeeded; 6]);
    assert_eq!(table.calls(Call::Fetch), NEVER);
}

#[apply(everywhere)]
async fn an_object_that_comes_back_gets_a_job_again_whatever_its_version() {
    let table = Table::with([("higher", period(500.0)), ("same", period(500.0))]);
    let rig = following(table.source()).await;
    rig.until(1.0).await;
    table.soft_delete("higher");
    table.erase("same");
    rig.until(101.0).await;
    table.save("higher", period(500.0));
    table.force(SourceObject::new("same", 1, period(500.0)));
    rig.until(501.0).await;
    assert_eq!([rig.starts("s/higher"), rig.starts("s/same")], [[0.0, 500.0]; 2]);
}

#[apply(everywhere)]
async fn of_an_object_that_is_listed_twice_the_later_version_counts() {
    let table = Table::new();
    let object = |id, version| SourceObject::new(id, version, yearly());
    let gone = object("c", 1).deleted(true);
    let twice = [object("a", 2), object("b", 1), object("a", 1), object("b", 2), object("c", 1)];
    table.cache(twice.into_iter().chain([gone]).collect());
    let rig = following(table.source()).await;
    rig.poll().await;
    assert_eq!(versions(&rig).await, ["s/a v2", "s/b v2"]);
}

#[apply(everywhere)]
async fn a_listing_that_fails_panics_or_hangs_changes_nothing_and_is_tried_again() {
    let table = Table::with([("a", period(110.0))]);
    let rig = following(table.source().timeout(secs(5.0))).await;
    rig.until(1.0).await;
    table.erase("a");
    table.script(Call::List, [Act::Fail, Act::Panic, Act::Hang].into_iter().chain([Act::Fail; 4]));
    rig.until(195.0).await;
    assert_eq!(rig.starts("s/a"), [0.0, 110.0]);
    let failures = rig.failures();
    let first = ["failed: it is down", "panicked: oh", "gave no answer in 5s"];
    assert_eq!(failures[..3], first.map(|why| format!("s/: `list` {why}")));
    assert_eq!(failures.len(), 7);

    rig.until(197.0).await;
    assert_eq!(versions(&rig).await, NO_JOBS);
    table.script(Call::List, [Act::Fail]);
    rig.until(300.0).await;
    let tries = [100.0, 101.0, 103.0, 112.0, 120.0, 136.0, 166.0, 196.0, 296.0, 297.0];
    assert_eq!(table.calls(Call::List)[1..], tries);
}

#[apply(everywhere)]
async fn poll_source_waits_for_a_poll_that_begins_after_the_call_and_gives_its_error() {
    let table = Table::new();
    table.script(Call::List, [Act::Take(5.0), Act::Take(5.0), Act::Hang]);
    let rig = following(table.source()).await;
    rig.until(1.0).await;
    table.save("a", yearly());
    tokio::join!(rig.poll(), rig.poll());
    assert_eq!((rig.elapsed(), versions(&rig).await), (10.0, vec!["s/a v1".into()]));
    let error = rig.poll_source("s").await.unwrap_err();
    assert_eq!((rig.elapsed(), error.kind()), (70.0, ErrorKind::Source));
    assert_eq!(rig.poll_source("t").await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[apply(everywhere)]
async fn a_poll_of_many_pages_finds_the_few_changes() {
    let (table, count) = (Table::new(), 600);
    (0..count).for_each(|id| table.save(&format!("{id:04}"), plan(1e6)));
    let rig = following(table.source()).await;
    rig.poll().await;
    assert_eq!(rig.drain().len(), count);
    table.save("0512", yearly());
    ["0000", "0599"].into_iter().for_each(|id| table.erase(id));
    rig.poll().await;
    assert_eq!(rig.drain().len(), 3);
    assert_eq!(rig.count_jobs(JobFilter::new().limit(1)).await.unwrap(), count - 2);
}
