//! Any trigger that JSON can describe, as the console's API takes it: it reads back as itself, and
//! its slots rise strictly.

#![no_main]

use chrono::DateTime;
use scheduler_core::Trigger;

libfuzzer_sys::fuzz_target!(|json: &str| {
    let Ok(trigger) = serde_json::from_str::<Trigger>(json) else { return };
    assert!(!trigger.in_words().is_empty());
    let now = DateTime::from_timestamp(1_806_000_000, 0).unwrap();
    let Ok(slots) = trigger.preview(now, 10) else { return };
    assert!(slots.is_sorted_by(|earlier, later| earlier < later), "{slots:?}");
    let written = serde_json::to_string(&trigger).unwrap();
    assert_eq!(serde_json::from_str::<Trigger>(&written).unwrap().preview(now, 10), Ok(slots));
});
