//! Any text, instant or duration gets an answer or an error.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use scheduler_core::internal::{
    Cursor, Edge, Now, Policy, Situation, parse_duration, parse_instant, resolve_placeholders,
};
use scheduler_core::{Calendar, Cron, Days, Trigger, TriggerContext, Window, Zone};

use crate::support::*;

const PIECES: &str = "*|*|?|/|-|,|#|L|W|0|1|7|31|59|24|2199|4294967295|18446744073709551615|SUN|dec|\
    @| |\t|:|.|am|pm|to|–|é|İ|一|\0|P|T|s|ms|h|${|}|2030-01-31|9999-12-31|0000-01-01|23:59:60|+|Z|\
    \"|“|？|\u{200b}|cron(|)|H|GMT|@every ";

fn scraps(most: usize) -> impl Strategy<Value = String> {
    vec(select(PIECES.split('|').collect::<Vec<_>>()), 0..=most).prop_map(|parts| parts.concat())
}

fn instants() -> impl Strategy<Value = Instant> {
    let (least, most) = (Instant::MIN_UTC, Instant::MAX_UTC);
    let usual = at("2027-01-01T00:00:00Z");
    select(vec![least, least + DAY, Instant::UNIX_EPOCH - SECOND, usual, most - DAY, most])
}

fn durations() -> impl Strategy<Value = Duration> {
    let century = DAY * 36_525;
    select(vec![Duration::ZERO, SECOND / 1000, HOUR, century, century + SECOND, Duration::MAX])
}

fn zones() -> impl Strategy<Value = Zone> {
    select(&["UTC", "local", "Pacific/Kiritimati", "America/Adak"][..]).prop_map(zone)
}

fn crons() -> impl Strategy<Value = Cron> {
    select(&["* * * * * *", "0 0 LW * *", "0 0 30 2 *", "0 0 0 1 1 ? 2030"][..]).prop_map(cron)
}

fn triggers() -> impl Strategy<Value = Trigger> {
    let kind = prop_oneof![
        crons().prop_map(Trigger::cron),
        (durations(), durations()).prop_map(|(a, b)| Trigger::fixed_rate(a).initial_delay(b)),
        durations().prop_map(|it| Trigger::fixed_rate(it).days(Days::WEEKEND)),
        durations().prop_map(|it| Trigger::fixed_delay(it).window("22-06".parse().unwrap())),
        durations().prop_map(Trigger::after),
        instants().prop_map(Trigger::at),
        instants().prop_map(|it| Trigger::new(move |_: &TriggerContext| Some(it))),
    ];
    let option = (0..6, instants(), durations(), zones());
    (kind, vec(option, 0..4)).prop_map(|(kind, options)| {
        options.into_iter().fold(kind, |trigger, (which, instant, length, zone)| match which {
            0 => trigger.start(instant),
            1 => trigger.end(instant),
            2 => trigger.jitter(length),
            3 => trigger.zone(zone),
            4 => trigger.anchor(instant),
            _ => trigger.calendar(
                Calendar::new()
                    .exclude_hours("01:00-02:00".parse().unwrap())
                    .exclude_cron(cron("* * 1 * *")),
            ),
        })
    })
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn any_cron_text_parses_or_points_inside_itself(
        base in select(&["* * * * *", "0 0 0 ? * *", "0 0 0 * * ? *"][..]),
        position in 0..7_usize,
        scrap in scraps(4),
    ) {
        let mut fields: Vec<_> = base.split(' ').collect();
        let position = position % fields.len();
        fields[position] = &scrap;
        let text = fields.join(" ");
        match text.parse::<Cron>() {
            Ok(parsed) => prop_assert_eq!(cron(&parsed.to_string()), parsed),
            Err(error) => prop_assert!(error.span().is_none_or(|span| text.get(span).is_some())),
        }
    }

    #[test]
    fn any_setting_parses_or_is_refused_in_one_short_line(
        text in prop_oneof![4 => scraps(6), 1 => any::<String>()],
    ) {
        let errors = [
            text.parse::<Cron>().err(),
            text.parse::<Window>().err(),
            text.parse::<Days>().err(),
            parse_duration(&text).err(),
            parse_instant(&text, Zone::UTC, Edge::End).err(),
        ];
        for message in errors.into_iter().flatten().map(|error| error.to_string()) {
            prop_assert!(message.len() < 700 && !message.contains(char::is_control));
        }
        let resolved = resolve_placeholders(&text, &|_| None);
        let is_plain = !text.contains("${");
 prop_assert!(!is_plain || resolved == Ok(text));
    }
}

proptest! {
    #![proptest_config(seeded(50))]

    #[test]
    fn any_zone_text_parses_or_is_refused(text in scraps(4)) {
        match text.parse::<Zone>() {
            Ok(parsed) => prop_assert_eq!(zone(&parsed.to_string()), parsed),
            Err(error) => prop_assert!(error.to_string().starts_with("unknown time zone")),
        }
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn cron_only_moves_forward(cron in crons(), zone in zones(), after in instants()) {
        prop_assert!(cron.in_zone(zone).next_after(after).is_none_or(|next| next > after));
    }

    #[test]
    fn any_preview_is_in_order(trigger in triggers(), now in instants()) {
        prop_assert!(!trigger.to_string().is_empty());
        if let Ok(slots) = trigger.preview(now, 3) {
            prop_assert!(!slots.is_empty() && slots.is_sorted_by(|a, b| a < b));
        }
    }

    #[test]
    fn any_cursor_starts_where_the_preview_does(trigger in triggers()) {
        let now = at("2027-01-01T00:00:00Z");
        let clocks = Now { wall: now.timestamp_micros(), steady: 0 };
        let here = Situation { trigger: &trigger, job: "job", default_zone: Zone::UTC, now: clocks };
        let first = trigger.preview(now, 1).map(|slots| slots[0].timestamp_micros());
        let cursor = Cursor::start(&here);
        let slot = cursor.clone().map(|cursor| cursor.next_slot(&here).unwrap());
        prop_assert_eq!(slot.clone().map(|slot| slot.scheduled), first);
        if let (Ok(mut cursor), Ok(slot)) = (cursor, slot) {
            let due = cursor.take_due(&here, &Policy::DEFAULT, None);
            prop_assert_eq!(due.latest.is_some(), slot.due <= clocks.wall);
        }
    }
}

#[test]
fn cron_answers_at_both_ends_of_time() {
    let yearly = cron("0 0 0 1 1 ? 2030").in_zone(zone("America/Adak"));
    assert_eq!(yearly.next_after(Instant::MIN_UTC), Some(at("2030-01-01T10:00:00Z")));
    assert_eq!(cron("* * * * * *").next_after(Instant::MAX_UTC), None);
    let late = Trigger::cron(cron("0 0 1 1 *")).validate(Instant::MAX_UTC).unwrap_err();
    assert!(late.is_expired(), "{late}");
}
