//! Triggers that are read from configuration.

use scheduler_runtime::serde_json::{Value, from_value, json};
use scheduler_runtime::{JobState, Trigger};

use super::HOUR;
use crate::rig::*;

pub fn read(config: Value) -> Trigger {
    from_value(config).unwrap()
}

#[apply(everywhere)]
async fn a_trigger_is_read_with_the_keys_of_the_attribute() {
    let rig = Rig::new().await;
    let trigger = read(json!({
        "cron": "0 9 * * *",
        "trigger_id": "morning",
        "trigger_data": {"rows": 100},
        "calendar": {"days": "TUE"},
    }));
    rig.put(rig.quick("a").trigger(trigger)).await;
    rig.until(72.0 * HOUR).await;
    assert_eq!(rig.starts("a"), [9.0 * HOUR, 57.0 * HOUR]);
    let job = rig.info("a").await;
    assert_eq!(job.triggers()[0].id(), "morning");
    assert_eq!(json!(job.triggers()[0].trigger())["data"], json!({"rows": 100}));
}

#[apply(everywhere)]
async fn a_dash_disables_a_trigger_and_the_others_keep_their_ids() {
    let off = || read(json!({"cron": "-", "zone": "local"}));
    let rig = Rig::declaring(lasting("declared", 0.0).trigger(off())).await;
    rig.put(rig.quick("a").trigger(off()).trigger(rate(10.0))).await;
    assert_eq!(rig.add_trigger("a", off().id("later")).await.unwrap(), "later");
    assert_eq!(rig.preview(off()).unwrap().next_time(), None);
    rig.until(15.0).await;
    assert_eq!(Vec::from_iter(rig.info("a").await.triggers().iter().map(|own| own.id())), ["1"]);

    rig.replace(rig.quick("a").trigger(read(json!({"fixed_rate": "-"})))).await.unwrap();
    rig.until(HOUR).await;
    assert_eq!([rig.starts("a"), rig.starts("declared")], [vec![0.0, 10.0], vec![]]);
    for id in ["a", "declared"] {
        assert_eq!(rig.info(id).await.state(), JobState::OnRequest);
    }
}

#[apply(everywhere)]
async fn a_date_that_never_comes_is_pointed_to_the_dash() {
    let rig = Rig::new().await;
    for expression in ["0 0 31 2 *", "0 0 5 31 2 ?", "0 0 30 FEB *"] {
        let error = rig.add(rig.quick("a").trigger(cron(expression))).await.unwrap_err();
        assert!(error.to_string().contains(r#"`cron = "-"`"#), "{error}");
    }
}
