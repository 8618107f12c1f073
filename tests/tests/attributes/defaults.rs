//! The keys of `#[job]`.

use std::time::Duration;

use scheduler_runtime::{
    Data, Job, JobContext, Misfire, Next, Outcome, Overlap, Policies, Recovery, Scheduler, Scope,
    State, Step, job, scheduled,
};

use crate::harness::{Notes, Running, builder, problems};

const SECOND: Duration = Duration::from_secs(1);

mod every_key {
    use super::*;

    #[job(
        group = "mail",
        data = 7,
        overlap = "allow",
        max_concurrent = 3,
        misfire = "catch_up",
        misfire_grace = "2s",
        max_catch_up = 4,
        timeout = "${send.timeout}",
        retries = 5,
        backoff = SECOND * 6,
        max_backoff = "7s",
        scope = "node",
        recovery = "abandon",
        max_queued = 9,
        on_failure = "send",
        expect_success_within = "25h"
    )]
    async fn send(ctx: JobContext, Data(number): Data<u32>) {
        ctx.set_output(number);
    }

    async fn start() -> Running {
        let builder = builder(module_path!(), &[("send.timeout", "8s")]);
        Running::start(builder.job(Job::for_handler("declared", "send"))).await
    }

    /// The policies of the attribute, after `change`.
    async fn expected(running: &Running, change: impl FnOnce(Job) -> Job) -> Policies {
        let job = Job::new("expected", || async {})
            .overlap(Overlap::Allow)
            .max_concurrent(3)
            .misfire(Misfire::CatchUp)
            .misfire_grace(SECOND * 2)
            .max_catch_up(4)
            .timeout(SECOND * 8)
            .retries(5)
            .backoff(SECOND * 6)
            .max_backoff(SECOND * 7)
            .max_queued(9)
            .on_failure("send")
            .expect_success_within(SECOND * 25 * 3600)
            .recovery(Recovery::Abandon);
        running.scheduler.replace(change(job)).await.unwrap();
        running.info("expected").await.policies().clone()
    }

    #[tokio::test(start_paused = true)]
    async fn a_job_takes_them_however_it_arrives() {
        let running = start().await;
        let scheduler = &running.scheduler;
        scheduler.add(Job::for_handler("added", "send")).await.unwrap();
        scheduler.add_all([Job::for_handler("together", "send")]).await.unwrap();
        scheduler.replace(Job::call(send, 7).id("called")).await.unwrap();
        for id in ["declared", "added", "together", "called"] {
            let job = running.info(id).await;
            assert_eq!(job.policies(), &expected(&running, |job| job).await, "{id}");
            assert_eq!((job.group(), job.scope()), (Some("mail"), Scope::Node));
            assert_eq!(running.output(id).await, 7);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn what_the_job_sets_wins_even_if_that_is_the_usual_default() {
        let running = start().await;
        let changes: [fn(Job) -> Job; 13] = [
            |job| job.max_concurrent(1),
            |job| job.misfire(Misfire::RunOnce),
            |job| job.misfire_grace(SECOND * 60),
            |job| job.max_catch_up(100),
            |job| job.timeout(SECOND),
            |job| job.retries(0),
            |job| job.backoff(SECOND),
            |job| job.max_backoff(SECOND * 3600),
            |job| job.recovery(Recovery::Rerun),
            |job| job.max_queued(100),
            |job| job.on_failure("-"),
            |job| job.expect_success_within(SECOND),
            |job| job.policies(&Policies::default()),
        ];
        for change in changes {
            running.scheduler.replace(change(Job::for_handler("a", "send"))).await.unwrap();
            assert_eq!(running.info("a").await.policies(), &expected(&running, change).await);
        }
        let job = Job::for_handler("a", "send").group("own").scope(Scope::Cluster).data(1);
        running.scheduler.replace(job).await.unwrap();
        let job = running.info("a").await;
        assert_eq!((job.group(), job.scope()), (Some("own"), Scope::Cluster));
        assert_eq!(running.output("a").await, 1);
    }

    #[tokio::test(start_paused = true)]
    async fn a_default_that_contradicts_the_job_gives_way() {
        let running = start().await;
        running.scheduler.add(Job::for_handler("a", "send").overlap(Overlap::Skip)).await.unwrap();
        let job = running.info("a").await;
        assert_eq!((job.policies().overlap(), job.policies().retries()), (Some(Overlap::Skip), 5));
    }
}

mod retrying {
    use super::*;

    #[job(retries = 2)]
    #[scheduled(on_request, id = "declared")]
    async fn fail() -> Result<(), &'static str> {
        Err("no")
    }

    async fn attempts(scheduler: &Scheduler, job: Job) -> u32 {
        scheduler.enqueue(job).await.unwrap().await.attempts()
    }

    #[tokio::test(start_paused = true)]
    async fn an_enqueued_run_takes_them_and_the_scheduled_job_does_not() {
        let running = Running::module(module_path!()).await;
        assert_eq!(attempts(&running.scheduler, Job::call(fail, ())).await, 3);
        assert_eq!(attempts(&running.scheduler, Job::for_handler("a", "fail")).await, 3);
        assert_eq!(attempts(&running.scheduler, Job::call(fail, ()).retries(1)).await, 2);
        assert_eq!(running.run("declared").await.attempts(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn so_does_a_step_but_not_its_workflow() {
        let scheduler = Running::module(module_path!()).await.scheduler;
        let steps = [Step::for_handler("a", "fail"), Step::for_handler("b", "fail").retries(0)];
        let run = scheduler.enqueue(Job::workflow("w", steps)).await.unwrap().await;
        let view = scheduler.workflow_run(run.info().run_id()).await.unwrap().unwrap();
        assert_eq!((view.steps()[0].attempts(), view.steps()[1].attempts()), (3, 1));
        assert_eq!(run.attempts(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn they_follow_the_function_to_a_name_that_the_builder_gives_it() {
        let builder = Scheduler::builder().no_discovery().handler("other", fail);
        let scheduler = builder.start().await.unwrap();
        assert_eq!(attempts(&scheduler, Job::for_handler("a", "other")).await, 3);
        assert_eq!(attempts(&scheduler, Job::call(fail, ())).await, 3);
    }
}

mod middleware {
    use super::*;

    async fn noting(layer: &str, ctx: &JobContext, next: Next) -> Outcome {
        let outcome = next.run().await;
        ctx.set_output(format!("{layer}({})", ctx.output().unwrap().as_str().unwrap()));
        outcome
    }

    async fn outer(ctx: JobContext, next: Next) -> Outcome {
        noting("outer", &ctx, next).await
    }

    async fn inner(ctx: JobContext, next: Next) -> Outcome {
        noting("inner", &ctx, next).await
    }

    #[job(middleware = outer, middleware = inner)]
    async fn wrapped(ctx: JobContext, State(notes): State<Notes>) {
        notes.add("called");
        ctx.set_output("handler");
    }

    #[tokio::test(start_paused = true)]
    async fn the_handlers_goes_inside_the_jobs() {
        let notes = Notes::default();
        let running = Running::start(builder(module_path!(), &[]).state(notes.clone())).await;
        let own = |ctx: JobContext, next| async move { noting("job", &ctx, next).await };
        let jobs =
            [Job::for_handler("a", "wrapped"), Job::for_handler("b", "wrapped").middleware(own)];
        running.scheduler.add_all(jobs).await.unwrap();
        assert_eq!(running.output("a").await, "outer(inner(handler))");
        assert_eq!(running.output("b").await, "job(outer(inner(handler)))");
        assert_eq!(notes.all().len(), 2);
        // A tool can rebuild the first job from what it sees of it.
        assert!(!running.info("a").await.has_code() && running.info("b").await.has_code());
    }
}

mod faulty {
    use super::*;

    #[job(retries = "${missing}")]
    async fn unresolved() {}

    #[job(overlap = Overlap::Skip, max_concurrent = 2)]
    async fn contradictory() {}

    #[job(group = String::new())]
    async fn nameless_group() {}

    #[tokio::test(start_paused = true)]
    async fn each_fault_is_reported_once_at_start_with_its_place() {
        let job = Job::for_handler("a", "contradictory");
        let problems = problems(builder(module_path!(), &[]).job(job)).await;
        assert_eq!(problems.len(), 3, "{problems:#?}");
        for (problem, name) in
            problems.iter().zip(["unresolved", "contradictory", "nameless_group"])
        {
            let is_placed = problem.starts_with(&format!("handler {name:?} at "));
            assert!(is_placed && problem.contains("defaults.rs:"), "{problem}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn that_of_a_function_which_was_not_discovered_is_reported_when_it_is_used() {
        let builder = || builder("nowhere", &[]);
        let error = builder().start().await.unwrap().enqueue(Job::call(unresolved, ())).await;
        assert!(error.unwrap_err().to_string().contains("missing"));
        let problems = problems(builder().handler("a", unresolved)).await;
        assert!(problems.len() == 1 && problems[0].contains("missing"), "{problems:?}");
    }
}
