//! Any text with placeholders: whether it is well formed doesn't depend on what a lookup lacks.

#![no_main]

use scheduler_core::internal::{Unresolved, resolve_placeholders};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let with_none = resolve_placeholders(text, &|_| None);
    let with_blanks = resolve_placeholders(text, &|_| Some(String::new()));
    match &with_none {
        Ok(_) | Err(Unresolved::Malformed(_)) => assert_eq!(with_blanks, with_none),
        Err(Unresolved::Missing(key)) => assert!(text.contains(key) && with_blanks.is_ok()),
    }
    // A value is taken as it is, so one that holds a placeholder can't loop.
    let with_all = resolve_placeholders(text, &|key| Some(format!("${{{key}}}")));
    assert!(!matches!(with_all, Err(Unresolved::Missing(_))));
});
