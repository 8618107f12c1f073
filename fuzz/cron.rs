//! Any text, in each dialect: a refusal points into the text, and an expression reads back as itself.

#![no_main]

use chrono::DateTime;
use scheduler_core::{Cron, Dialect};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let dialects = [Dialect::Unix, Dialect::Spring, Dialect::Quartz];
    let readings = dialects.map(|dialect| Cron::parse_as(dialect, text));
    for reading in readings.into_iter().chain([text.parse()]) {
        match reading {
            Ok(cron) => {
                assert_eq!(Cron::parse_as(cron.dialect(), &cron.to_string()).as_ref(), Ok(&cron));
                assert!(!cron.in_words().is_empty());
                let next = cron.next_after(DateTime::UNIX_EPOCH);
                assert!(next.is_none_or(|next| next > DateTime::UNIX_EPOCH && cron.matches(next)));
            }
            Err(error) => assert!(error.span().is_none_or(|span| text.get(span).is_some())),
        }
    }
});
