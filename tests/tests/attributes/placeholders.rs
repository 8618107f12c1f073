//! Values that are resolved when the scheduler starts.

mod resolved {
    use scheduler_runtime::scheduled;

    use crate::harness::{Running, builder};

    const FROM_A_CONSTANT: &str = "${period:5s}";

    #[scheduled(fixed_rate = "${period:5s}")]
    async fn simple() {}

    #[scheduled(fixed_rate = "${own.period:${period:5s}}")]
    async fn nested() {}

    #[scheduled(fixed_rate = FROM_A_CONSTANT)]
    async fn constant() {}

    #[scheduled(cron = "${first:1},${second:2} * * * * *", id = "${team:ops}/embedded")]
    async fn embedded() {}

    #[scheduled(fixed_rate = "1s", max_runs = "${runs:1}")]
    async fn counted() {}

    async fn ten_seconds(config: &'static [(&str, &str)]) -> Running {
        Running::start(builder(module_path!(), config)).await.pass(10).await
    }

    #[tokio::test(start_paused = true)]
    async fn defaults_hold_with_no_configuration() {
        let running = ten_seconds(&[]).await;
        for job in ["simple", "nested", "constant"] {
            assert_eq!(running.seconds(job), [0, 5, 10], "{job}");
        }
        assert_eq!(running.seconds("ops/embedded"), [1, 2]);
        assert_eq!(running.seconds("counted"), [0]);
    }

    #[tokio::test(start_paused = true)]
    async fn configuration_overrides_them() {
        let config = &[("period", "4000"), ("second", "9"), ("team", "dev"), ("runs", "3")];
        let running = ten_seconds(config).await;
        for job in ["simple", "nested", "constant"] {
            assert_eq!(running.seconds(job), [0, 4, 8], "{job}");
        }
        assert_eq!(running.seconds("dev/embedded"), [1, 9]);
        assert_eq!(running.seconds("counted"), [0, 1, 2]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_outer_key_wins() {
        let running = ten_seconds(&[("period", "4s"), ("own.period", "7s")]).await;
        assert_eq!(running.seconds("nested"), [0, 7]);
    }
}

mod environment {
    use scheduler_runtime::{Scheduler, scheduled};

    use crate::harness::Running;

    #[scheduled(on_request, group = "${cargo.pkg-name}")]
    async fn grouped() {}

    /// Cargo sets this variable for the tests that it runs.
    #[tokio::test(start_paused = true)]
    async fn is_the_default_configuration() {
        let running = Running::start(Scheduler::builder().discover_in(module_path!())).await;
        assert_eq!(running.info("grouped").await.group(), Some(env!("CARGO_PKG_NAME")));
    }
}

mod disabled {
    use scheduler_runtime::scheduled;

    use crate::harness::{Running, builder};

    #[scheduled(cron = "-", zone = "${never.read}")]
    #[scheduled(fixed_rate = "${period:-}")]
    #[scheduled(initial_delay = "${delay:1s}")]
    async fn partly() {}

    #[scheduled(fixed_delay = "-")]
    #[scheduled(at = "${when:-}")]
    async fn wholly() {}

    #[tokio::test(start_paused = true)]
    async fn the_other_triggers_keep_their_ids() {
        let running = Running::module(module_path!()).await.pass(5).await;
        assert_eq!(running.triggers("partly"), ["2"]);

        let builder = builder(module_path!(), &[("period", "3s"), ("delay", " - ")]);
        let running = Running::start(builder).await.pass(5).await;
        assert_eq!(running.triggers("partly"), ["1", "1"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_job_with_none_left_runs_on_request() {
        let running = Running::module(module_path!()).await;
        assert!(running.info("wholly").await.triggers().is_empty());
        assert!(running.run("wholly").await.outcome().is_success());
    }
}

mod missing {
    use scheduler_runtime::scheduled;

    use crate::harness::{builder, problems};

    const LINE: u32 = line!() + 2;
    #[scheduled(fixed_rate = "${poll.period}", id = "poller")]
    async fn poll() {}

    #[tokio::test(start_paused = true)]
    async fn the_message_names_the_job_the_key_and_the_mend() {
        let expected = format!(
            "job \"poller\" at {}::poll ({}:{LINE}): `fixed_rate` needs `poll.period`, which is not \
             set; set it (by default, as the environment variable `POLL_PERIOD`), or give a \
             default with `${{poll.period:default}}`",
            module_path!(),
            file!()
        );
        assert_eq!(problems(builder(module_path!(), &[])).await, [expected]);
    }
}

mod offenders {
    use std::collections::HashMap;

    use scheduler_runtime::{Cron, State, job, scheduled};

    use crate::harness::{builder, problems};

    const NEGATIVE: i32 = -1;
    const UNCLOSED: &str = "${jitter";

    #[scheduled(cron = "0 ${minute} ${hour} * * *", zone = "${zone:UTC}")]
    #[scheduled(fixed_rate = "${period:1s}", jitter = UNCLOSED, retries = NEGATIVE)]
    async fn first(_: State<u32>) {}

    #[scheduled(cron = "0 0 9 * * *".parse::<Cron>().unwrap(), dialect = "quartz")]
    #[scheduled(cron = "${cron}", dialect = "${dialect}")]
    #[scheduled(initial_delay = 1, trigger_data = HashMap::from([((1, 2), 3)]))]
    async fn second() {}

    #[job(name = "${handler}")]
    async fn third() {}

    #[scheduled(cron = "0 0 0 30 2 *")]
    async fn fourth() {}

    #[tokio::test(start_paused = true)]
    async fn all_are_named_at_once() {
        let config = &[("zone", "Mars/Olympus"), ("period", "0")];
        let problems = problems(builder(module_path!(), config)).await;
        let expected = [
            (
                "first",
                "`zone`, read from `${zone:UTC}`, is invalid: unknown time zone `Mars/Olympus`",
            ),
            ("first", "`cron` needs `minute`"),
            ("first", "`cron` needs `hour`"),
            ("first", "`fixed_rate` must be at least 1 ms"),
            ("first", "`jitter` is invalid: a placeholder in `${jitter` is not closed"),
            ("first", "`retries` is invalid: `-1` is not a whole number"),
            ("second", "a `Cron` that was parsed as `spring`"),
            ("second", "`dialect` needs `dialect`"),
            ("second", "`cron` needs `cron`"),
            ("second", "`trigger_data` is invalid: the data can't be written as JSON"),
            ("third", "`name` needs `handler`"),
            ("first", "`u32`"),
            ("fourth", "can never match"),
        ];
        assert_eq!(problems.len(), expected.len(), "{problems:#?}");
        for (problem, (job, fault)) in problems.iter().zip(expected) {
            assert!(problem.contains(&format!("{job:?}")) && problem.contains(fault), "{problem}");
        }
    }
}
