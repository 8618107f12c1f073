//! The attributes beside each other and beside other attributes, and under other names.

mod together {
    use scheduler_runtime::{Job, JobContext, async_task, job, scheduled, scheduled as every};
    use tracing::{Span, instrument};

    use crate::harness::Running;

    #[scheduled(fixed_rate = "4s")]
    /// Documentation may come between them.
    #[every(initial_delay = "1s")]
    #[scheduler_runtime::scheduled(group = "many")]
    #[cfg_attr(test, scheduled(initial_delay = "2s"))]
    #[cfg_attr(not(test), scheduled(initial_delay = "3s"))]
    async fn repeated() {}

    #[scheduled(on_request)]
    #[cfg(not(test))]
    async fn absent() {}

    #[scheduled(on_request)]
    async fn conditional_argument(#[cfg(not(test))] unfit: u32, ctx: JobContext) {
        ctx.set_output("ran");
    }

    fn report_span(ctx: &JobContext) {
        ctx.set_output(Span::current().metadata().map(tracing::Metadata::name));
    }

    #[instrument(skip_all)]
    #[scheduled(on_request)]
    async fn span_first(ctx: JobContext) {
        report_span(&ctx);
    }

    #[scheduled(on_request)]
    #[instrument(skip_all)]
    #[async_task]
    async fn span_between(ctx: JobContext) {
        report_span(&ctx);
    }

    #[job(name = "shared")]
    #[scheduled(on_request)]
    async fn both(ctx: JobContext) {
        ctx.set_output(ctx.job_id());
    }

    #[tokio::test(start_paused = true)]
    async fn repeated_attributes_make_one_job() {
        let running = Running::module(module_path!()).await.pass(5).await;
        assert_eq!(running.seconds("repeated"), [0, 1, 2, 4]);
        assert_eq!(running.triggers("repeated"), ["0", "1", "2", "0"]);
        assert_eq!(running.info("repeated").await.group(), Some("many"));
    }

    #[tokio::test(start_paused = true)]
    async fn cfg_removes_a_job_or_an_argument() {
        let running = Running::module(module_path!()).await;
        assert!(running.scheduler.job("absent").await.unwrap().is_none());
        assert_eq!(running.output("conditional_argument").await, "ran");
    }

    #[tokio::test(start_paused = true)]
    async fn instrument_goes_in_any_position() {
        let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry());
        let running = Running::module(module_path!()).await;
        assert_eq!(running.output("span_first").await, "span_first");
        assert_eq!(running.output("span_between").await, "span_between");
    }

    #[tokio::test(start_paused = true)]
    async fn a_function_can_be_a_job_and_a_handler() {
        let running = Running::module(module_path!()).await;
        running.scheduler.add(Job::for_handler("added", "shared")).await.unwrap();
        assert_eq!(running.output("both").await, "both");
        assert_eq!(running.output("added").await, "added");
    }
}

mod renamed_crate {
    use facade::{async_task, job, jobs, scheduled};
    use scheduler_runtime as facade;

    use crate::harness::{Running, builder};

    #[async_task]
    #[scheduled(fixed_rate = "2s", crate = facade)]
    async fn tick() {}

    #[job(crate = self::facade)]
    async fn named() {}

    #[async_task(crate = "facade")]
    async fn answer() -> u32 {
        42
    }

    struct Meter;

    #[jobs(crate = facade)]
    impl Meter {
        #[scheduled(fixed_rate = "3s")]
        async fn tock(&self) {}
    }

    #[tokio::test(start_paused = true)]
    async fn every_attribute_takes_a_path() {
        let running = Running::start(builder(module_path!(), &[]).state(Meter)).await.pass(3).await;
        assert_eq!(running.seconds("tick"), [0, 2]);
        assert_eq!(running.seconds("tock"), [0, 3]);
        running.scheduler.add(facade::Job::for_handler("added", "named")).await.unwrap();
        assert_eq!(answer().await, 42);
    }
}

mod without_a_prelude {
    #[no_implicit_prelude]
    mod bare {
        #[::scheduler_runtime::scheduled(fixed_rate = "2s", id = "bare", trigger_data = 1)]
        fn tick() {}

        #[::scheduler_runtime::async_task]
        pub async fn answer() -> u32 {
            42
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_expansion_needs_no_name_in_scope() {
        let running = crate::harness::Running::module(module_path!()).await;
        assert_eq!(running.info("bare").await.triggers().len(), 1);
        assert_eq!(bare::answer().await, 42);
    }
}
