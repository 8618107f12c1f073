use scheduler_core::{Cron, Dialect};

use crate::support::*;

fn refusal(expression: &str) -> String {
    expression.parse::<Cron>().unwrap_err().to_string()
}

#[test]
fn an_error_names_the_field_the_text_and_what_is_allowed() {
    for (expression, field, text, allowed) in [
        ("60 * * * * *", "second", "60", "0-59"),
        ("  1,2,61 * * * *", "minute", "61", "0-59"),
        ("*/0 * * * *", "minute", "*/0", "from 1 up"),
        ("0 \t 8-24 * * *", "hour", "8-24", "0-23"),
        ("0 ? * * *", "hour", "?", "0-23"),
        ("0 1,,2 * * *", "hour", "1,,2", "extra comma"),
        ("0 0 1,32w * *", "day-of-month", "32w", "`nW`"),
        ("0 0 L-31 * *", "day-of-month", "L-31", "up to 30"),
        ("0\u{a0}0 * jan,一 *", "month", "一", "JAN-DEC"),
        ("0 0 * * mon#6", "weekday", "mon#6", "1 to 5"),
        ("0 0 * * 8", "weekday", "8", "0 and 7 are Sunday"),
        ("0 0 0 ? * 0 *", "weekday", "0", "1 is Sunday"),
        ("0 0 0 * * ? 2200", "year", "2200", "1970-2199"),
        ("0 0 0 * * ? 2040-2030", "year", "2040-2030", "earlier"),
    ] {
        let error = expression.parse::<Cron>().unwrap_err();
        for part in [&format!("the {field} field"), &format!("`{text}`"), allowed] {
            assert!(error.to_string().contains(part), "{part}: {error}");
        }
        let start = expression.rfind(text).unwrap();
        assert_eq!(error.span(), Some(start..start + text.len()), "{expression}");
    }
}

#[test]
fn a_wrong_number_of_fields_is_counted() {
    assert!(refusal("").contains("has 0 fields; write 5"));
    assert!(refusal("daily").contains("`daily` has 1 field;"));
    let error = Cron::parse_as(Dialect::Spring, "* * * * *").unwrap_err();
    assert!(error.to_string().contains("has 5 fields; the spring dialect has 6"));
    assert_eq!(error.span(), None);
}

#[test]
fn an_unknown_shorthand_lists_the_known_ones() {
    assert!(refusal("@reboot").contains("`@reboot`; allowed are @yearly"));
}

#[test]
fn an_expression_is_limited_to_one_kibibyte() {
    assert_eq!(cron(&format!("{:1024}", "* * * * *")), cron("* * * * *"));
    assert!(refusal(&format!("{:1025}", "* * * * *")).contains("the limit is 1024"));
}

#[test]
fn a_weekday_that_spring_and_quartz_read_differently_is_refused() {
    let error = "0 0 12 ? * 2".parse::<Cron>().unwrap_err();
    for part in ["Tuesday in Spring", "Monday in Quartz", "day's name", "`dialect`"] {
        assert!(error.to_string().contains(part), "{error}");
    }
    assert_eq!(error.span(), Some(11..12));
    for weekday in ["1-5", "6L", "2#1", "*/2", "MON,3", "SUN/4"] {
        assert!(refusal(&format!("0 0 12 ? * {weekday}")).starts_with("ambiguous"), "{weekday}");
    }
}

#[test]
fn the_neighbours_of_the_ambiguous_case_have_one_reading() {
    let on = |day| Ok(cron(&format!("0 12 * * {day}")));
    assert_eq!(Cron::parse_as(Dialect::Spring, "0 0 12 ? * 2"), on("TUE"));
    assert_eq!(Cron::parse_as(Dialect::Quartz, "0 0 12 ? * 2"), on("MON"));
    assert_eq!("0 0 12 * * 2".parse(), on("TUE"));
    assert_eq!("0 0 12 ? * 2 *".parse(), on("MON"));
    assert_eq!("0 0 12 ? * MON".parse(), on("MON"));
    assert_eq!("0 0 12 ? * 0".parse(), on("SUN"));
    assert_eq!("0 0 12 ? * 1-7".parse(), on("*"));
}

#[test]
fn a_mistake_that_shifts_the_fields_is_blamed_on_its_cause() {
    assert!(
        refusal("0 9 * * MON, WED").contains("`MON,` in the cron expression: a space ends a field")
    );
    assert!(refusal("0 9 , 17 * * *").contains("a space ends a field"));
    assert!(refusal("CRON_TZ=Asia/Tokyo 0 9 * * *").ends_with("set `zone`"));
}

#[test]
fn an_expression_from_aws_is_refused_with_ours() {
    for (theirs, ours) in [
        ("30 2 * * ? *", "0 30 2 * * ? *"),
        ("cron(30 2 * * ? *)", "0 30 2 * * ? *"),
        (" 'CRON( 30 2 * * ? * )' ", "0 30 2 * * ? *"),
        ("0 18 ? * MON-FRI *", "0 0 18 ? * MON-FRI *"),
        ("cron(15 10 ? * 6L 2027-2029)", "0 15 10 ? * 6L 2027-2029"),
        ("0/15 * * * ? *", "0 0/15 * * * ? *"),
    ] {
        let message = refusal(theirs);
        assert!(message.contains("AWS") && message.contains(&format!("`{ours}`")), "{message}");
        assert_eq!(cron(ours).dialect(), Dialect::Quartz);
    }
    let as_unix = Cron::parse_as(Dialect::Unix, "30 2 * * ? *").unwrap_err().to_string();
    assert!(as_unix.contains("`0 30 2 * * ? *` in the quartz dialect"), "{as_unix}");
    assert!(refusal("cron(30 25 * * ? *)").contains("invalid `25` in the hour field"));
}

#[test]
fn pasted_text_is_read_as_it_looks() {
    for text in [
        "0 0 9 ？ * MON-FRI",
        "0\u{3000}0\u{3000}9 ？ ＊ ＭＯＮ－ＦＲＩ",
        "0 0 9 ? * MON–FRI",
        "\u{feff}0 0 9\u{200b} ? \u{200b} * MON-FRI\u{200e}",
        "\"0 0 9 ? * MON-FRI\"\r\n",
        "' 0 0 9 ? * MON-FRI '",
        "“0 0 9 ? * MON-FRI”",
    ] {
        assert_eq!(cron(text).to_string(), "0 0 9 ? * MON-FRI", "{text}");
    }
    assert_eq!(cron("'@daily'"), cron("@daily"));
    assert_eq!(cron("0 9，12、15 * * *"), cron("0 9,12,15 * * *"));

    let text = "\"＊ 9－25 * * *\"";
    assert_eq!(&text[text.parse::<Cron>().unwrap_err().span().unwrap()], "9－25");
}

#[test]
fn what_is_not_cron_is_named_with_what_to_write() {
    for (text, cause, advice) in [
        ("0\u{200b}9 * * *", "U+200B", "remove it"),
        ("０ ９ ＊ * *", "full-width digit", "write `0 9 * * *`"),
        ("\"0 9 * * *", "quotation mark", "remove it"),
        ("0 '9' * * *", "quotation mark", "remove it"),
        ("0 9 * * * Europe/Berlin", "`Europe/Berlin`", "set `zone`"),
        ("0 0 9 * * * UTC", "`UTC`", "set `zone`"),
        ("0 0 9 * * ? * GMT+8", "`GMT+8`", "set `zone`"),
        ("0 9 * * * +08:00", "`+08:00`", "set `zone`"),
        ("0 9 * * MON PST", "`PST`", "set `zone`"),
        ("0 9 * * * (America/New York)", "America/New", "set `zone`"),
        ("Asia/Tokyo 0 9 * * *", "`Asia/Tokyo`", "set `zone`"),
        ("@daily Asia/Tokyo", "`Asia/Tokyo`", "set `zone`"),
        ("H 2 * * *", "Jenkins", "`jitter`"),
        ("H/15 * * * *", "Jenkins", "`jitter`"),
        ("0 h(0-7) * * *", "Jenkins", "`jitter`"),
        ("0~30 2 * * *", "random", "`jitter`"),
        ("@every 1h", "an interval", r#"`fixed_rate = "1h"`"#),
        ("@EVERY  1h30m", "an interval", r#"`fixed_rate = "1h30m"`"#),
        ("rate(5 minutes)", "an interval", r#"`fixed_rate = "5 minutes"`"#),
        ("15m", "an interval", r#"`fixed_rate = "15m"`"#),
        ("at(2030-01-31T09:00:00)", "one time", r#"`at = "2030-01-31T09:00:00"`"#),
        ("cron('0 9 * * *')", "`cron(…)`", "write `0 9 * * *`"),
        ("@reboot", "`@reboot`", r#"`initial_delay = "0s"`"#),
        ("0 9 * * * # mornings", "a comment", "remove it"),
        ("0 9 * * * /usr/bin/backup --all", "a command", "remove it"),
        ("-", "disables a trigger", "leave the trigger out"),
    ] {
        let message = refusal(text);
        assert!(message.contains(cause) && message.contains(advice), "{text}: {message}");
    }
    assert!(refusal("+5 * * * *").contains("in the minute field"));
    for text in ["0 9 * * 1 -5", "0 0 9 * * OCT", "0 0 9 * * MON/TUE", "0 0 9 * * /0"] {
        assert!(refusal(text).contains("in the weekday field"), "{text}");
    }
}
