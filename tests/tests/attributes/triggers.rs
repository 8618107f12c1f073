//! The schedules, and the keys that shape a trigger.

mod schedules {
    use scheduler_runtime::chrono::{DateTime, TimeDelta, Utc};
    use scheduler_runtime::{TriggerContext, scheduled};

    use crate::harness::{Running, sleep};

    #[scheduled(cron = "*/4 * * * * *")]
    async fn cron() {}

    #[scheduled(fixed_rate = "4s")]
    async fn rate() {
        sleep(1).await;
    }

    #[scheduled(fixed_delay = "4s")]
    async fn delay() {
        sleep(1).await;
    }

    #[scheduled(fixed_rate = "4s", initial_delay = "3s")]
    async fn late_rate() {}

    #[scheduled(at = "2027-01-08T00:00:07Z")]
    async fn at() {}

    #[scheduled(at = "2020-01-01")]
    async fn at_in_the_past() {}

    #[scheduled(initial_delay = "6s")]
    async fn after() {}

    #[allow(clippy::unnecessary_wraps)]
    fn in_three_seconds(context: &TriggerContext) -> Option<DateTime<Utc>> {
        Some(context.now() + TimeDelta::seconds(3))
    }

    #[scheduled(schedule = in_three_seconds)]
    async fn own() {}

    #[scheduled(schedule = |context: &TriggerContext| Some(context.now() + TimeDelta::seconds(5)))]
    async fn own_closure() {}

    #[scheduled(on_request)]
    async fn manual() {}

    #[tokio::test(start_paused = true)]
    async fn each_fires_at_its_times() {
        let running = Running::module(module_path!()).await.pass(11).await;
        assert_eq!(running.seconds("cron"), [4, 8]);
        assert_eq!(running.seconds("rate"), [0, 4, 8]);
        assert_eq!(running.seconds("delay"), [0, 5, 10]);
        assert_eq!(running.seconds("late_rate"), [3, 7, 11]);
        assert_eq!(running.seconds("at"), [7]);
        assert!(running.seconds("at_in_the_past").is_empty());
        assert_eq!(running.seconds("after"), [6]);
        assert_eq!(running.seconds("own"), [3, 6, 9]);
        assert_eq!(running.seconds("own_closure"), [5, 10]);
    }

    #[tokio::test(start_paused = true)]
    async fn on_request_has_no_trigger() {
        let running = Running::module(module_path!()).await;
        assert!(running.info("manual").await.triggers().is_empty());
        assert!(running.run("manual").await.outcome().is_success());
    }
}

mod durations {
    use std::time::Duration;

    use scheduler_runtime::scheduled;

    use crate::harness::Running;

    const PERIOD: Duration = Duration::from_secs(90);
    const MILLISECONDS: u64 = 90_000;
    const TEXT: &str = "90s";

    macro_rules! every_form {
        ($($job:ident: $period:expr,)*) => {
            $(
                #[scheduled(fixed_rate = $period)]
                async fn $job() {}
            )*

            #[tokio::test(start_paused = true)]
            async fn every_form_means_the_same() {
                let running = Running::module(module_path!()).await.pass(200).await;
                for job in [$(stringify!($job)),*] {
                    assert_eq!(running.seconds(job), [0, 90, 180], "{job}");
                }
            }
        };
    }

    every_form! {
        integer: 90_000,
        typed_integer: 90_000_u64,
        digits: "90000",
        units: "1m 30s",
        iso: "PT1M30S",
        duration: PERIOD,
        call: Duration::from_secs(90),
        constant: MILLISECONDS,
        arithmetic: 90 * 1000,
        text: TEXT,
        string: format!("{}s", 90),
    }
}

mod local_time {
    use scheduler_runtime::{Cron, Days, Dialect, Window, Zone, scheduled};

    use crate::harness::{DAY, HOUR, Running, builder, instant};

    fn tokyo() -> Zone {
        "Asia/Tokyo".parse().unwrap()
    }

    #[scheduled(cron = "0 0 12 * * *", zone = "Asia/Tokyo", max_runs = 1)]
    async fn zoned() {}

    #[scheduled(cron = "0 0 12 * * *", max_runs = 1)]
    async fn default_zone() {}

    #[scheduled(at = "2027-01-08 12:00", zone = tokyo())]
    async fn at_zoned() {}

    #[scheduled(at = "2027-01-08 12:00")]
    async fn at_default_zone() {}

    #[scheduled(at = instant("2027-01-08T05:00:00Z"), zone = "Asia/Tokyo")]
    async fn at_instant() {}

    #[scheduled(cron = "0 0 12 * * *".parse::<Cron>().unwrap().in_zone(tokyo()), end = "2027-01-08 12:00")]
    async fn zone_of_the_cron() {}

    #[scheduled(cron = "0 0 0 ? * 2", dialect = "quartz", zone = "UTC")]
    async fn quartz() {}

    #[scheduled(cron = "0 0 0 ? * 2", dialect = Dialect::Spring, zone = Zone::UTC)]
    async fn spring() {}

    #[scheduled(fixed_rate = "4h", window = "09:00-13:00", days = "FRI,MON", zone = "Asia/Tokyo")]
    async fn office_hours() {}

    #[scheduled(
        fixed_delay = "4h",
        window = "09:00-13:00".parse::<Window>().unwrap(),
        days = Days::WEEKEND,
        zone = tokyo(),
    )]
    async fn weekend_hours() {}

    async fn five_days_in_berlin() -> Running {
        let builder = builder(module_path!(), &[]).zone("Europe/Berlin".parse().unwrap());
        Running::start(builder).await.pass(4 * DAY + HOUR).await
    }

    #[tokio::test(start_paused = true)]
    async fn the_triggers_zone_comes_before_the_schedulers() {
        let running = five_days_in_berlin().await;
        assert_eq!(running.seconds("zoned"), [3 * HOUR]);
        assert_eq!(running.seconds("default_zone"), [11 * HOUR]);
        assert_eq!(running.seconds("at_zoned"), [3 * HOUR]);
        assert_eq!(running.seconds("at_default_zone"), [11 * HOUR]);
        assert_eq!(running.seconds("at_instant"), [5 * HOUR]);
        assert_eq!(running.seconds("zone_of_the_cron"), [3 * HOUR]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_dialect_numbers_the_weekdays() {
        let running = five_days_in_berlin().await;
        assert_eq!(running.seconds("quartz"), [3 * DAY]);
        assert_eq!(running.seconds("spring"), [4 * DAY]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_window_and_days_confine_an_interval() {
        let running = five_days_in_berlin().await;
        assert_eq!(running.seconds("office_hours"), [0, 4 * HOUR, 3 * DAY, 3 * DAY + 4 * HOUR]);
        assert_eq!(
            running.seconds("weekend_hours"),
            [DAY, DAY + 4 * HOUR, 2 * DAY, 2 * DAY + 4 * HOUR]
        );
    }
}

mod limits {
    use std::time::Duration;

    use scheduler_runtime::chrono::NaiveDate;
    use scheduler_runtime::{Calendar, Days, Job, Scheduler, Trigger, scheduled};

    use crate::harness::{DAY, HOUR, Running};

    #[scheduled(cron = "0 0 23 * * *", start = "2027-01-09", end = "2027-01-10")]
    async fn whole_days() {}

    #[scheduled(fixed_rate = "1h", start = "2027-01-08 02:00", end = "2027-01-08T05:00:00+01:00")]
    async fn exact_times() {}

    #[scheduled(fixed_rate = "1h", max_runs = 2)]
    async fn twice() {}

    #[scheduled(
        cron = "0 0 1 * * *",
        calendar = Calendar::new().exclude_days(Days::WEEKEND),
        calendar = Calendar::new().exclude_dates(NaiveDate::from_ymd_opt(2027, 1, 11)),
    )]
    async fn working_days() {}

    #[scheduled(fixed_rate = "1d", jitter = "1h")]
    async fn jittered() {}

    #[tokio::test(start_paused = true)]
    async fn a_lifetime_includes_both_ends() {
        let running = Running::module(module_path!()).await.pass(5 * DAY).await;
        assert_eq!(running.seconds("whole_days"), [DAY + 23 * HOUR, 2 * DAY + 23 * HOUR]);
        assert_eq!(running.seconds("exact_times"), [2 * HOUR, 3 * HOUR, 4 * HOUR]);
        assert_eq!(running.seconds("twice"), [0, HOUR]);
    }

    #[tokio::test(start_paused = true)]
    async fn calendars_stack() {
        let running = Running::module(module_path!()).await.pass(5 * DAY).await;
        assert_eq!(running.seconds("working_days"), [HOUR, 4 * DAY + HOUR]);
    }

    #[tokio::test(start_paused = true)]
    async fn jitter_is_the_builders() {
        let annotated = Running::module(module_path!()).await.pass(HOUR).await.offsets("jittered");
        let trigger =
            Trigger::fixed_rate(Duration::from_secs(DAY)).jitter(Duration::from_secs(HOUR));
        let job = Job::new("jittered", || async {}).trigger(trigger);
        let built = Running::start(Scheduler::builder().no_discovery().job(job)).await;
        assert_eq!(annotated, built.pass(HOUR).await.offsets("jittered"));
        assert!(annotated[0] > Duration::ZERO);
    }
}

mod data {
    use scheduler_runtime::serde_json::{Value, json};
    use scheduler_runtime::{Data, JobContext, State, scheduled};

    use crate::harness::{Notes, Running, builder};

    #[scheduled(initial_delay = "1s", data = json!({ "rows": 1, "table": "users" }))]
    #[scheduled(initial_delay = "2s", trigger_id = "full", trigger_data = json!({ "rows": 9 }))]
    #[scheduled(initial_delay = "3s")]
    async fn export(ctx: JobContext, Data(data): Data<Value>, State(notes): State<Notes>) {
        notes.add(format!("{}: {} {}", ctx.trigger_id().unwrap(), data["rows"], data["table"]));
    }

    #[tokio::test(start_paused = true)]
    async fn each_trigger_has_its_own_id_and_data() {
        let notes = Notes::default();
        Running::start(builder(module_path!(), &[]).state(notes.clone())).await.pass(5).await;
        assert_eq!(notes.all(), [r#"0: 1 "users""#, r#"full: 9 "users""#, r#"2: 1 "users""#]);
    }
}

mod anchors {
    use scheduler_runtime::scheduled;

    use crate::harness::{DAY, HOUR, Running, builder, instant, problems};

    #[scheduled(fixed_rate = "14d", anchor = "2026-12-28 08:00", zone = "Pacific/Auckland")]
    async fn fortnightly() {}

    #[scheduled(fixed_rate = "10d", anchor = "${first:2027-01-01}", zone = "${zone:GMT+8}")]
    async fn configured() {}

    #[scheduled(fixed_rate = "200h", anchor = instant("2027-01-01T00:00:00Z"))]
    async fn given() {}

    #[tokio::test(start_paused = true)]
    async fn slots_count_from_the_anchor() {
        let config = &[("first", "\"2027-01-02 09:00\"")];
        let running = Running::start(builder(module_path!(), config)).await.pass(17 * DAY).await;
        assert_eq!(running.seconds("fortnightly"), [2 * DAY + 19 * HOUR, 16 * DAY + 19 * HOUR]);
        assert_eq!(running.seconds("configured"), [4 * DAY + HOUR, 14 * DAY + HOUR]);
        assert_eq!(running.seconds("given"), [32 * HOUR, 232 * HOUR]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_anchor_in_a_gap_fails_the_start() {
        let config = &[("first", "2027-03-28 02:30"), ("zone", "Europe/Berlin")];
        let problems = problems(builder(module_path!(), config)).await;
        assert!(matches!(&problems[..], [one] if one.contains("doesn't exist in Europe/Berlin")));
    }
}
