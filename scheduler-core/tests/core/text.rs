//! Settings as people type them.

use std::fmt::{Debug, Display};
use std::time::Duration;

use chrono::{NaiveTime, Weekday};
use scheduler_core::internal::{
    Edge, Unresolved, check_id, encode_data, is_disabled, merge_data, parse_count, parse_duration,
    parse_instant, resolve_placeholders,
};
use scheduler_core::{Days, Dialect, Misfire, Overlap, Window, Zone};
use serde_json::json;

use crate::support::*;

#[track_caller]
fn refused<T: Debug, E: Display>(result: Result<T, E>, reason: &str) {
    match result {
        Ok(value) => panic!("read as {value:?}; expected: {reason}"),
        Err(error) => assert!(error.to_string().contains(reason), "{error}"),
    }
}

#[test]
fn durations_may_be_spelt_many_ways() {
    for (expected, spellings) in [
        (SECOND * 5, "5000| 5s |5 S|5 Seconds|5sec|PT5S|pt5s|5000ms|5000 milliseconds"),
        (MINUTE * 90, "1h 30m|1H30M|1.5h|1 hour, 30 minutes|1h,30m|1 hr and 30 mins|PT1H30M"),
        (SECOND / 2, "500|0.5s|PT0.5S|500000us|500000µs|500000 microseconds"),
        (HOUR * 36, "1d 12h|P1DT12H|1.5 days"),
        (DAY * 14, "2w|P2W|14d"),
        (Duration::ZERO, "0|0s|PT0S"),
    ] {
        for text in spellings.split('|') {
            assert_eq!(parse_duration(text), Ok(expected), "{text}");
        }
    }
}

#[test]
fn a_doubtful_duration_is_refused() {
    for text in ["", " ", "s", "P", "PT", "soon", "1.5", "1h 30", "1,5s", "1:30", "5 parsecs"] {
        refused(parse_duration(text), "write milliseconds");
    }
    for text in ["1 month", "2y", "P1M", "P1Y"] {
        refused(parse_duration(text), "no fixed length");
    }
    refused(parse_duration("-5s"), "negative");
}

#[test]
fn separate_numbers_are_not_joined_into_one_duration() {
    for text in ["1 30m", "1, 5s", "1 and 30m", "P1T2H", "1.5 5s"] {
        refused(parse_duration(text), "write milliseconds");
    }
}

#[test]
fn a_duration_that_overflows_is_refused() {
    for text in ["99999999999999999999", "18446744073709551615s 1000ms"] {
        refused(parse_duration(text), "too long");
    }
}

#[test]
fn instants_may_be_spelt_many_ways() {
    let berlin = |text, edge| parse_instant(text, zone("Europe/Berlin"), edge);
    for text in [
        "2030-01-31T20:00:00Z",
        " 2030-01-31t20:00z ",
        "2030-01-31 20:00:00 UTC",
        "2030-01-31T15:00:00-05:00",
        "2030-01-31 22:00 +0200",
        "2030-01-31T21:00:00.000",
        "2030/1/31  21:00",
        "2030-01-31 9:00 pm",
        "2030-01-31 9:00PM",
    ] {
        assert_eq!(berlin(text, Edge::End), Ok(at("2030-01-31T20:00:00Z")), "{text}");
    }
    for (text, edge, expected) in [
        ("2025-10-26", Edge::Start, "2025-10-26T00:00:00+02:00"),
        ("2025-10-26", Edge::End, "2025-10-26T23:59:59.999999+01:00"),
        ("2025-10-26 02:30", Edge::Start, "2025-10-26T02:30:00+02:00"),
        ("2025-03-30 02:30", Edge::Start, "2025-03-30T03:00:00+02:00"),
    ] {
        assert_eq!(berlin(text, edge), Ok(at(expected)), "{text}");
    }
}

#[test]
fn a_doubtful_instant_is_refused() {
    let read = |text| parse_instant(text, Zone::UTC, Edge::Start);
    for text in ["", "tomorrow", "01-02-03", "31.01.2030", "2030-01", "2030-01-31 09:00 EST"] {
        refused(read(text), "write the year first");
    }
    for text in ["2030-01-31 25:00", "2030-01-31 13:00 pm", "2030-01-31 09:00:75"] {
        refused(read(text), text);
    }
    for text in ["2030-02-30", "2030-31-01 09:00"] {
        refused(read(text), "no such date");
    }
}

#[test]
fn zones_ignore_case_and_suggest_a_name() {
    assert_eq!(zone(" america/new york ").to_string(), "America/New_York");
    assert_eq!([zone("utc"), zone("Z"), zone("Local")], [Zone::UTC, Zone::UTC, Zone::LOCAL]);
    for text in ["Berlin", "Europe/Berlim", "Europe\\Berlin"] {
        refused(text.parse::<Zone>(), "did you mean `Europe/Berlin`?");
    }
    for text in ["", "Factory", "PST"] {
        refused(text.parse::<Zone>(), "use an IANA name");
    }
    let tokyo = zone("Asia/Tokyo");
    assert_eq!(json!(tokyo), "Asia/Tokyo");
    assert_eq!(serde_json::from_value::<Zone>(json!(tokyo)).unwrap(), tokyo);
}

#[test]
fn windows_may_be_spelt_many_ways() {
    for (clean, spellings) in [
        ("09:00-17:00", "9-17| 9:00 – 17:00 |9am-5pm|9 AM to 5 PM|09:00:00-17:00:00"),
        ("22:00:30-06:00", "22:00:30-6|10:00:30pm-6am"),
        ("09:00-05:00", "9am-5am"),
        ("00:00-12:00", "12am-12pm"),
        ("18:00-24:00", "18:00-00:00|6pm-12am"),
        ("00:00-24:00", "0-24"),
    ] {
        for text in spellings.split('|').chain([clean]) {
            assert_eq!(text.parse::<Window>().unwrap().to_string(), clean, "{text}");
        }
    }
    let hour = |hour| NaiveTime::from_hms_opt(hour, 0, 0).unwrap();
    assert_eq!("22:00-06:00".parse(), Ok(Window::new(hour(22), hour(6))));
    for (opens, closes) in (0..24).flat_map(|opens| (0..24).map(move |closes| (opens, closes))) {
        let window = Window::new(hour(opens), hour(closes));
        assert_eq!(window.to_string().parse(), Ok(window));
    }
    assert!("09:00-10:00+1d".parse::<Window>().unwrap_err().to_string().contains("24 hours"));
}

#[test]
fn a_doubtful_window_is_refused() {
    for text in ["", "09:00", "9-25", "09:60-17:00", "13pm-2pm", "9-12-17", "0900-1700", "1 2-17"] {
        refused(text.parse::<Window>(), "write two times of day");
    }
    refused("9-5pm".parse::<Window>(), "both ends");
    refused("09:00-09:00".parse::<Window>(), "00:00-24:00");
}

#[test]
fn nine_to_five_is_not_read_as_twenty_hours() {
    for text in ["9-5", "9:00-5:30", "12 to 1"] {
        refused(text.parse::<Window>(), "`am` and `pm`");
    }
}

#[test]
fn days_may_be_spelt_many_ways() {
    for text in ["MON-FRI", " mon - fri ", "Monday to Friday", "Mon–Fri", "mon,tues, wed-thurs,FRI"]
    {
        assert_eq!(text.parse(), Ok(Days::WEEKDAYS), "{text}");
    }
    assert_eq!("sat-sun".parse(), Ok(Days::WEEKEND));
    assert_eq!([Weekday::Sun, Weekday::Sat].into_iter().collect::<Days>(), Days::WEEKEND);
    assert_eq!("Friday-Monday".parse::<Days>().unwrap().to_string(), "MON,FRI,SAT,SUN");
    for text in ["", "1-5", "mo", "mon,", "monday-funday"] {
        refused(text.parse::<Days>(), "write names");
    }
}

#[test]
fn words_ignore_case_and_joiners() {
    for text in ["catch_up", "Catch-Up", " CATCH UP ", "CatchUp"] {
        assert_eq!(text.parse(), Ok(Misfire::CatchUp));
    }
    assert_eq!("Quartz".parse(), Ok(Dialect::Quartz));
    refused("wait".parse::<Overlap>(), "`wait`; use one of `skip`, `queue`, `allow`");
}

#[test]
fn counts_and_ids_are_checked() {
    assert_eq!(parse_count(" 12 "), Ok(12));
    refused(parse_count("-1"), "whole number");
    assert_eq!(check_id("id", &"x".repeat(255)), Ok(()));
    refused(check_id("id", &"é".repeat(128)), "256 bytes");
    refused(check_id("id", " "), "blank");
    refused(check_id("id", "a\nb"), "`a\\nb` contains a control character");
}

#[test]
fn placeholders_take_a_value_or_their_default() {
    let lookup = |key: &str| match key {
        "hour" => Some("9".to_owned()),
        "raw" => Some("${hour}".to_owned()),
        _ => None,
    };
    for (text, expected) in [
        ("$5 {x}", "$5 {x}"),
        ("0 ${minute:30} ${ hour :1} * * *", "0 30 9 * * *"),
        ("${window:09:00-17:00}", "09:00-17:00"),
        ("${a:${b:${hour}}}", "9"),
        ("${hour:${unset}}", "9"),
        ("${a:}", ""),
        ("${raw}", "${hour}"),
    ] {
        assert_eq!(resolve_placeholders(text, &lookup).as_deref(), Ok(expected));
    }
    assert_eq!(resolve_placeholders("${a:${b}}", &lookup), Err(Unresolved::Missing("b".into())));
    for text in ["${a", "${}", "${:5s}", "${a} ${b", "${${a}}", "${a:${b}} ${c"] {
        let result = resolve_placeholders(text, &lookup);
        assert!(matches!(result, Err(Unresolved::Malformed(_))), "{text}: {result:?}");
    }
}

#[test]
fn data_is_limited_and_merged_by_key() {
    assert!(encode_data(&"x".repeat((1 << 20) - 2)).is_ok());
    refused(encode_data(&"x".repeat((1 << 20) - 1)).map(drop), "1 MiB");
    let (base, over) = (json!({"a": 1, "b": {"c": 2}}), json!({"b": {"d": 3}}));
    assert_eq!(*merge_data(Some(&base), Some(&over)), json!({"a": 1, "b": {"d": 3}}));
    assert_eq!(*merge_data(Some(&base), Some(&json!(null))), base);
    assert_eq!(*merge_data(Some(&base), Some(&json!([1]))), json!([1]));
}

#[test]
fn days_may_be_words_or_separated_by_spaces() {
    for (text, clean) in [
        ("Weekdays", "MON-FRI"),
        ("weekends", "SAT,SUN"),
        ("*", "MON-SUN"),
        ("Mon  Wed - Fri", "MON,WED,THU,FRI"),
    ] {
        assert_eq!(text.parse::<Days>().unwrap(), clean.parse().unwrap());
    }
}

#[test]
fn a_blank_value_gives_way_to_a_default() {
    let blank = |_: &str| Some(" ".to_owned());
    assert_eq!(resolve_placeholders("${a:5s}|${b}|", &blank).unwrap(), "5s| |");
}

#[test]
fn a_cron_expression_at_the_limit_is_accepted_only_if_it_can_be_read_back() {
    use scheduler_core::{Cron, Dialect};

    let of_length =
        |bytes: usize| Cron::parse_as(Dialect::Quartz, &format!("{:0>bytes$}", "0 0 12 ? * 2"));
    let longest = of_length(1022).unwrap();
    assert_eq!(longest.to_string().parse(), Ok(longest));
    refused(of_length(1023).map(drop), "the limit is 1024");
}

#[test]
fn every_setting_is_read_through_quotes_and_look_alike_characters() {
    let full_width = |text: &str| -> String {
        let wide = |own: char| char::from_u32(u32::from(own) + 0xfee0).unwrap();
        text.chars().map(|own| if own == ' ' { '\u{3000}' } else { wide(own) }).collect()
    };
    let pasted = |text: &str| {
        [
            format!("\"{text}\"\r"),
            format!("‘{text}’"),
            format!("\u{feff}{text}\u{200b}"),
            full_width(text),
        ]
    };
    type Read = fn(&str) -> String;
    let readers: [(&str, Read); 7] = [
        ("1h 30m", |text| format!("{:?}", parse_duration(text).unwrap())),
        ("2030-01-31 09:00", |text| {
            parse_instant(text, Zone::UTC, Edge::Start).unwrap().to_string()
        }),
        ("Europe/Berlin", |text| zone(text).to_string()),
        ("09:00-17:00", |text| text.parse::<Window>().unwrap().to_string()),
        ("MON-WED,FRI", |text| text.parse::<Days>().unwrap().to_string()),
        ("quartz", |text| text.parse::<Dialect>().unwrap().to_string()),
        ("12", |text| parse_count(text).unwrap().to_string()),
    ];
    for (clean, read) in readers {
        for text in pasted(clean) {
            assert_eq!(read(&text), read(clean));
        }
    }
    assert!(pasted("-").iter().all(|text| is_disabled(text)));
}
