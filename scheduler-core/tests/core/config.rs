//! Triggers as serde reads and writes them.

use scheduler_core::{Calendar, Days, Trigger};
use serde_json::{Value, from_value, json};

use crate::support::*;

fn read(config: Value) -> Trigger {
    from_value(config).unwrap()
}

#[test]
fn the_attributes_keys_are_read_and_the_short_ones_are_written() {
    let trigger = read(json!({
        "fixed_rate": 3_600_000,
        "max_runs": "3",
        "trigger_id": "a",
        "trigger_data": null,
        "calendar": {"days": "weekend", "hours": ["22:00-06:00"]},
    }));
    let written = json!({
        "fixed_rate": "1h",
        "max_runs": 3,
        "id": "a",
        "data": null,
        "calendars": [{"days": "SAT,SUN", "hours": [["22:00:00", "06:00:00"]]}],
    });
    assert_eq!(json!(trigger), written);
    assert_eq!(read(written), trigger);
}

#[test]
fn calendars_come_alone_or_in_lists_and_add_up() {
    let (weekend, new_year) = (json!({"days": "SAT,SUN"}), json!({"yearly": [[1, 1]]}));
    let expected = Trigger::fixed_rate(HOUR)
        .calendar(Calendar::new().exclude_days(Days::WEEKEND))
        .calendar(Calendar::new().exclude_yearly(1, 1));
    assert_eq!(read(json!({"fixed_rate": "1h", "calendar": [weekend, new_year]})), expected);
    assert_eq!(
        read(json!({"fixed_rate": "1h", "calendars": weekend, "calendar": new_year})),
        expected
    );
}

#[test]
fn a_dash_disables_any_schedule() {
    for key in ["cron", "fixed_rate", "fixed_delay", "at", "initial_delay"] {
        let trigger =
            read(json!({key: " - ", "trigger_id": "a", "days": "MON", "anchor": "2027-01-04"}));
        assert_eq!(trigger.preview(at("2027-01-01T00:00:00Z"), 5), Ok(vec![]));
        assert_eq!(trigger.in_words(), "Never, as it is disabled");
        assert_eq!(json!(trigger), json!({"cron": "-", "id": "a", "days": "MON"}));
        assert_eq!(read(json!(trigger)), trigger);
    }
}

#[test]
fn a_mistake_in_a_trigger_is_named() {
    for (config, words) in [
        (json!({"cron": "@daily", "id": "a", "trigger_id": "b"}), "duplicate field `id`"),
        (json!({"cron": "@daily", "calendar": {"date": []}}), "unknown field `date`"),
        (json!({"cron": "@daily", "calendar": "holidays"}), "expected a calendar"),
        (json!({"cron": "@daily", "calendar": {"hours": ["9-5"]}}), "`9-5` is not a window"),
        (json!({"cron": "@daily", "max_runs": -1}), "`-1` is not a whole number"),
        (json!({"cron": "@daily", "anchor": "2027-01-04"}), "goes with a fixed rate only"),
        (json!({"cron": "-", "fixed_rate": "1h"}), "give only one of"),
        (json!({"fixed_rate": "1h", "initial_delay": "-"}), "only as its schedule"),
    ] {
        let error = from_value::<Trigger>(config).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
