//! Any text as a duration, a window, days and an instant: what is accepted reads back as itself.

#![no_main]

use scheduler_core::internal::{Edge, parse_duration, parse_instant};
use scheduler_core::{Days, Window};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(length) = parse_duration(text) {
        let written = format!("{}s {}ns", length.as_secs(), length.subsec_nanos());
        assert_eq!(parse_duration(&written), Ok(length));
    }
    if let Ok(window) = text.parse::<Window>() {
        assert_eq!(window.to_string().parse(), Ok(window));
    }
    if let Ok(days) = text.parse::<Days>() {
        assert_eq!(days.to_string().parse(), Ok(days));
    }
    let zone = "America/Santiago".parse().unwrap();
    let [start, end] = [Edge::Start, Edge::End].map(|edge| parse_instant(text, zone, edge).ok());
    assert!(start.is_some() == end.is_some() && start <= end);
});
