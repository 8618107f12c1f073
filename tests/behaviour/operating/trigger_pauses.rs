//! Pausing one of a job's triggers.

use scheduler_runtime::{SkipReason, Trigger};

use super::*;

fn job(often: Trigger) -> Job {
    task("a", 0.0).trigger(often.id("often")).trigger(cron("5 * * * * *"))
}

#[apply(everywhere)]
async fn the_others_go_on_and_its_slots_meanwhile_are_left_out() {
    let rig = rig().await;
    rig.put(job(cron("*/20 * * * * *"))).await;
    rig.until(21.0).await;
    rig.pause_trigger("a", "often").await.unwrap();
    rig.pause("a").await.unwrap();
    rig.resume("a").await.unwrap();
    let info = rig.info("a").await;
    let states =
        Vec::from_iter(info.triggers().iter().map(|own| (own.is_paused(), own.next_time())));
    assert_eq!((states, info.is_paused()), (vec![(true, None), (false, Some(wall(65.0)))], false));
    rig.until(90.0).await;
    rig.resume_trigger("a", "often").await.unwrap();
    rig.until(101.0).await;
    assert_eq!(
        (rig.starts("a"), rig.info("a").await.stats().misfired()),
        (vec![5.0, 20.0, 65.0, 100.0], 0)
    );
    assert_eq!(
        rig.pause_trigger("a", "no").await.unwrap_err().to_string(),
        r#"job "a" has no trigger "no""#
    );
}

#[apply(everywhere)]
async fn it_stays_paused_through_a_change() {
    let rig = rig().await;
    rig.put(job(cron("*/20 * * * * *"))).await;
    rig.pause_trigger("a", "often").await.unwrap();
    rig.replace(job(cron("*/20 * * * * *")).retries(1)).await.unwrap();
    rig.replace(job(cron("*/10 * * * * *"))).await.unwrap();
    rig.until(45.0).await;
    rig.resume_trigger("a", "often").await.unwrap();
    rig.until(51.0).await;
    assert_eq!(rig.starts("a"), [5.0, 50.0]);
}

#[apply(everywhere)]
async fn its_waiting_slot_is_skipped_and_a_delay_or_a_one_shot_goes_on_after_it() {
    let rig = rig().await;
    rig.put(task("rate", 15.0).trigger(rate(10.0))).await;
    rig.put(task("delay", 15.0).trigger(delay(10.0))).await;
    rig.put(task("once", 0.0).trigger(once(20.0))).await;
    rig.until(11.0).await;
    for id in ["rate", "delay", "once"] {
        rig.pause_trigger(id, "0").await.unwrap();
    }
    rig.until(52.0).await;
    assert_eq!(rig.skips(), [(10.0, SkipReason::Paused)]);
    for id in ["rate", "delay", "once"] {
        rig.resume_trigger(id, "0").await.unwrap();
    }
    rig.until(61.0).await;
    assert_eq!(
        ["rate", "delay", "once"].map(|id| rig.starts(id)),
        [vec![0.0, 60.0], vec![0.0, 55.0], vec![52.0]]
    );
}
