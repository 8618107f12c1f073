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
