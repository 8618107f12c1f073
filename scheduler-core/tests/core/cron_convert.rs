use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use scheduler_core::{Cron, Dialect};

use crate::support::*;

fn converted(expression: &str) -> Cron {
    expression.parse::<cron::Schedule>().unwrap().into()
}

fn field(least: u32, most: u32) -> impl Strategy<Value = String> {
    let item = (0..6, least..=most, least..=most, 1..=5).prop_map(|(form, a, b, n)| match form {
        0 => format!("{a}"),
        1 => format!("{}-{}", a.min(b), a.max(b)),
        2 => format!("{}-{}/{n}", a.min(b), a.max(b)),
        3 => format!("{a}/{n}"),
        4 => format!("*/{n}"),
        _ => "*".to_owned(),
    });
    (vec(item, 1..3), select(&[",", ", "][..])).prop_map(|(items, comma)| items.join(comma))
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_converted_schedule_fires_when_the_cron_crate_says(
        fields in [field(0, 59), field(0, 59), field(0, 23), field(1, 31), field(1, 12), field(1, 7)],
        year in select(&["", "*", "2028", "2027-2040/3", "*/2"][..]),
    ) {
        let text = format!("{} {year}", fields.join(" "));
        // That crate refuses a space before a `*` in a list.
        let schedule: cron::Schedule = text.replace(", *", ",*").parse().unwrap();
        let ours = Cron::from(&schedule);
        // From the start of a year, since that crate can miss days when it starts within one.
        let start = at("2026-12-31T23:59:59Z");
        let found: Vec<_> =
            firings(&ours, start).take(5).filter(|it| *it < at("2101-01-01T00:00:00Z")).collect();
        prop_assert_eq!(found, schedule.after(&start).take(5).collect::<Vec<_>>());
        prop_assert_eq!(cron(&ours.to_string()), ours);
    }
}

#[test]
fn conversion_agrees_with_the_quartz_dialect() {
    for text in [
        "0 30 9 * * 1",
        "0 0 9 1,15 May-Aug Mon,Wednesday 2030-2090/2",
        "0 */15 2 ? * 2-6",
        "0 0-59 2 * * *",
        "@hourly",
        "@weekly",
        "@yearly",
    ] {
        assert_eq!(Ok(converted(text)), Cron::parse_as(Dialect::Quartz, text), "{text}");
    }
    assert_eq!(converted("0 30 9 * * 1"), cron("30 9 * * SUN"));
}
