//! The keys that hold for a whole job.

mod identity {
    use scheduler_runtime::scheduled;

    use crate::harness::Running;

    #[scheduled(on_request, id = "billing/report", group = "billing")]
    async fn report() {}

    #[scheduled(on_request)]
    async fn r#loop() {}

    #[tokio::test(start_paused = true)]
    async fn the_id_is_the_functions_name_unless_given() {
        let running = Running::module(module_path!()).await;
        assert_eq!(running.info("billing/report").await.group(), Some("billing"));
        assert_eq!(running.info("loop").await.group(), None);
        assert!(running.scheduler.job("report").await.unwrap().is_none());
    }
}

mod overlap {
    use scheduler_runtime::{Overlap, async_task, scheduled};

    use crate::harness::{Running, sleep};

    macro_rules! five_second_jobs {
        ($($(#[$attribute:meta])* $job:ident;)*) => {$(
            $(#[$attribute])*
            async fn $job() {
                sleep(5).await;
            }
        )*};
    }

    five_second_jobs! {
        #[scheduled(fixed_rate = "2s", overlap = "skip")] skip;
        #[scheduled(cron = "*/2 * * * * *", overlap = Overlap::Queue)] queue;
        #[scheduled(fixed_rate = "2s", overlap = "allow")] allow;
        #[scheduled(fixed_rate = "2s", max_concurrent = 2)] two_at_once;
        #[async_task] #[scheduled(fixed_rate = "2s")] task_first;
        #[scheduled(fixed_rate = "2s")] #[async_task] task_last;
        #[async_task] #[scheduled(fixed_rate = "2s", overlap = "skip")] task_overruled;
    }

    #[tokio::test(start_paused = true)]
    async fn the_policy_decides_a_slot_that_comes_during_a_run() {
        let running = Running::module(module_path!()).await.pass(9).await;
        assert_eq!(running.seconds("skip"), [0, 6]);
        assert_eq!(running.seconds("queue"), [2, 7]);
        assert_eq!(running.seconds("allow"), [0, 2, 4, 6, 8]);
        assert_eq!(running.seconds("two_at_once"), [0, 2, 6, 8]);
    }

    #[tokio::test(start_paused = true)]
    async fn async_task_makes_allow_the_default() {
        let running = Running::module(module_path!()).await.pass(9).await;
        assert_eq!(running.seconds("task_first"), [0, 2, 4, 6, 8]);
        assert_eq!(running.seconds("task_last"), [0, 2, 4, 6, 8]);
        assert_eq!(running.seconds("task_overruled"), [0, 6]);
    }
}

mod misfire {
    use scheduler_runtime::chrono::TimeDelta;
    use scheduler_runtime::{Misfire, scheduled};

    use crate::harness::Running;

    #[scheduled(cron = "0 0 * * * *", misfire = "run_once")]
    async fn once() {}

    #[scheduled(cron = "0 0 * * * *", misfire = "skip")]
    async fn strict() {}

    #[scheduled(cron = "0 0 * * * *", misfire = "skip", misfire_grace = "15m")]
    async fn lenient() {}

    #[scheduled(cron = "0 0 * * * *", misfire = Misfire::CatchUp)]
    async fn all() {}

    #[scheduled(cron = "0 0 * * * *", misfire = "catch_up", max_catch_up = 3)]
    async fn latest_three() {}

    #[tokio::test(start_paused = true)]
    async fn the_policy_decides_the_slots_that_were_missed() {
        let running = Running::module(module_path!()).await;
        running.clock.step(TimeDelta::minutes(5 * 60 + 10));
        let running = running.pass(5).await;
        let jobs = ["once", "strict", "lenient", "all", "latest_three"];
        assert_eq!(jobs.map(|job| running.offsets(job).len()), [1, 0, 1, 5, 3]);
    }
}

mod failure {
    use std::time::Duration;

    use scheduler_runtime::{Outcome, scheduled};

    use crate::harness::{Running, sleep};

    const RETRIES: u32 = 3;

    #[scheduled(on_request, timeout = "2s")]
    async fn slow() {
        sleep(60).await;
    }

    #[scheduled(on_request, retries = RETRIES, backoff = "100s", max_backoff = "100s")]
    async fn failing() -> anyhow::Result<()> {
        anyhow::bail!("no luck")
    }

    #[tokio::test(start_paused = true)]
    async fn a_timeout_ends_the_run() {
        let run = Running::module(module_path!()).await.run("slow").await;
        assert_eq!(*run.outcome(), Outcome::TimedOut);
        // The body ignores its cancellation, and is dropped a second later.
        assert_eq!(run.duration(), Duration::from_secs(3));
    }

    #[tokio::test(start_paused = true)]
    async fn retries_back_off_up_to_the_limit() {
        let running = Running::module(module_path!()).await;
        let before = running.clock.now();
        let run = running.run("failing").await;
        assert_eq!((run.attempts(), run.outcome().error()), (4, Some("no luck")));
        // Each wait is stretched by up to a quarter.
        let waited = (running.clock.now() - before).num_seconds();
        assert!((300..=375).contains(&waited), "{waited}");
    }
}

mod middleware {
    use scheduler_runtime::{JobContext, Next, Outcome, scheduled};

    use crate::harness::Running;

    fn sign(ctx: &JobContext, name: &str) {
        let earlier = ctx.output().and_then(|output| output.as_str().map(str::to_owned));
        ctx.set_output(earlier.unwrap_or_default() + name);
    }

    async fn outer(ctx: JobContext, next: Next) -> Outcome {
        sign(&ctx, "outer, ");
        next.run().await
    }

    #[scheduled(on_request, middleware = outer)]
    #[scheduled(middleware = |ctx, next: Next| {
        sign(&ctx, "inner, ");
        next.run()
    })]
    async fn wrapped(ctx: JobContext) {
        sign(&ctx, "body");
    }

    #[tokio::test(start_paused = true)]
    async fn the_first_written_is_outermost() {
        let running = Running::module(module_path!()).await;
        assert_eq!(running.output("wrapped").await, "outer, inner, body");
    }
}

mod broadcast {
    use scheduler_runtime::{JobContext, Scope, scheduled};

    use crate::harness::Running;

    #[scheduled(on_request, scope = "Broadcast")]
    async fn clear(ctx: JobContext) {
        ctx.set_output(ctx.item_count());
    }

    #[tokio::test(start_paused = true)]
    async fn the_scope_makes_a_copy_for_the_one_node() {
        let running = Running::module(module_path!()).await;
        assert_eq!(running.info("clear").await.scope(), Scope::Broadcast);
        let run = running.scheduler.run_now("clear").await.unwrap().await.info().run_id();
        let view = running.scheduler.workflow_run(run).await.unwrap().unwrap();
        assert_eq!(view.steps()[0].copies()[0].output().unwrap(), 1);
    }
}
