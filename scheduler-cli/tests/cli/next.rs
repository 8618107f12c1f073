//! `scheduler next`.

use scheduler_runtime::Zone;
use serde_json::json;

use crate::support::*;

async fn in_berlin(expression: &str, after: &str, more: &[&str]) -> Said {
    let arguments = ["next", expression, "--zone", "europe/berlin", "--after", after];
    scheduler(&[&arguments, more].concat()).await.exits(0)
}

#[tokio::test]
async fn it_tells_the_dialect_the_meaning_and_the_times() {
    let said = in_berlin("30 2 * * *", "2027-03-27", &["--count", "3"]).await;
    let expected = format!(
        "Dialect  unix\n\
         Meaning  Every day at 02:30\n\
         Zone     Europe/Berlin\n\
         Rules    IANA {}\n\
         \n\
         Sat 2027-03-27 02:30:00 +01:00\n\
         Sun 2027-03-28 03:00:00 +02:00  moved: a clock change skips its time\n\
         Mon 2027-03-29 02:30:00 +02:00\n",
        Zone::rules_version()
    );
    assert_eq!(said.out, expected);
}

#[tokio::test]
async fn the_zone_may_be_an_offset() {
    let arguments = ["next", "0 9 * * *", "--zone", "GMT+8", "--after", "2027-01-15", "--json"];
    let answer = scheduler(&arguments).await.exits(0).json();
    assert_eq!(answer["next_times"][0], "2027-01-15T09:00:00+08:00");
    assert_eq!(answer["zone"], "+08:00");
    assert_eq!(answer["zone_rules"], Zone::rules_version());
}

#[tokio::test]
async fn an_offset_behind_utc_is_not_taken_for_an_option() {
    for (option, zone) in [("--zone", "-03:30"), ("-z", "-0330")] {
        let arguments = ["next", "0 9 * * *", option, zone, "--after", "2027-01-15", "--json"];
        let answer = scheduler(&arguments).await.exits(0).json();
        assert_eq!(answer["next_times"][0], "2027-01-15T09:00:00-03:30");
    }
}

#[tokio::test]
async fn both_passes_of_a_repeated_hour_are_noted() {
    let answer = in_berlin("0 * * * *", "2027/10/31 12:30 am", &["--json"]).await.json();
    assert_eq!(answer["definition"]["dialect"], "unix");
    assert_eq!(answer["next_times"].as_array().unwrap().len(), 5);
    assert_eq!(
        answer["notes"],
        json!([
            {"time": "2027-10-31T02:00:00+02:00", "kind": "first_pass"},
            {"time": "2027-10-31T02:00:00+01:00", "kind": "second_pass"},
        ])
    );
}

#[tokio::test]
async fn the_dialect_can_be_chosen() {
    let ambiguous = ["next", "0 0 12 ? * 2", "--dialect", "Quartz"];
    scheduler(&ambiguous[..2]).await.exits(2).remarks("Tuesday in Spring and Monday in Quartz");
    scheduler(&ambiguous).await.exits(0).prints("quartz").prints("Every Monday at 12:00");
}

#[tokio::test]
async fn a_caret_is_under_the_fault() {
    for (expression, picture) in [
        ("0 1,25 * * *", "  0 1,25 * * *\n      ^^\n"),
        ("0\t\t9 * * 月曜", "  0  9 * * 月曜\n           ^^^^\n"),
        ("月\u{3000}1, 2 * *", "  月 1, 2 * *\n     ^^\n"),
        ("\x1b[2J 1, 2 * *", "  \\u{1b}[2J 1, 2 * *\n            ^^\n"),
    ] {
        scheduler(&["next", expression]).await.exits(2).remarks(picture);
    }
}

#[tokio::test]
async fn an_expression_may_come_unquoted() {
    scheduler(&["next", "0", "9", "*", "*", "MON"]).await.exits(0).prints("Every Monday at 09:00");
    let expanded = ["next", "0", "9", "Cargo.toml", "src", "Cargo.toml", "src", "MON"];
    scheduler(&expanded).await.exits(2).remarks("quote the expression");
}

#[tokio::test]
async fn an_expression_with_no_time_left_says_why() {
    scheduler(&["next", "0 0 30 2 *"]).await.exits(3).remarks("can never match").remarks(r#""-""#);
    let once = |after| ["next", "0 0 0 1 1 ? 2030", "--after", after];
    scheduler(&once("2030-01-01T00:00:00Z")).await.exits(3).remarks("no time after 2030-01-01");
    scheduler(&once("2029-01-01")).await.exits(0).prints("There are no more");
}

#[tokio::test]
async fn a_bad_option_is_refused_with_the_mend() {
    for (option, value, words) in [
        ("--count", "0", "from 1 to 10000"),
        ("--count", "10001", "from 1 to 10000"),
        ("--after", "31/01/2030", "year first"),
        ("--zone", "Berlin", "did you mean `Europe/Berlin`"),
    ] {
        scheduler(&["next", "@daily", option, value]).await.exits(2).remarks(words);
    }
}
