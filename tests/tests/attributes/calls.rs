//! `Job::call`.

use std::sync::Arc;

use scheduler_runtime::serde_json::{Value, json};
use scheduler_runtime::{
    Data, ErrorKind, Job, JobContext, JobFilter, Scheduler, State, blocking, job, jobs,
};
use serde::{Deserialize, Serialize};

use crate::harness::{Running, builder, problems};

async fn output(scheduler: &Scheduler, job: Job) -> Value {
    let run = scheduler.enqueue(job).await.unwrap().await;
    assert!(run.outcome().is_success(), "{}", run.outcome());
    run.output().unwrap().clone()
}

async fn refusal(scheduler: &Scheduler, job: Job) -> String {
    let error = scheduler.enqueue(job).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    error.to_string()
}

mod signatures {
    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Welcome {
        user: u64,
    }

    #[job]
    async fn welcome(Data(mail): Data<Welcome>, ctx: JobContext) -> anyhow::Result<()> {
        ctx.set_output(mail.user);
        Ok(())
    }

    // The attribute leaves the function's name free for a module or a type.
    mod welcome {
        pub const USER: u64 = 42;
    }

    #[job(name = "renamed")]
    async fn among(ctx: JobContext, _: Scheduler, Data(one): Data<u8>, State(two): State<u8>) {
        ctx.set_output([one, two]);
    }

    #[job]
    async fn without_data(ctx: JobContext) {
        ctx.set_output("none");
    }

    #[job]
    #[expect(clippy::needless_pass_by_value)]
    fn plain(ctx: JobContext, Data(text): Data<String>) {
        ctx.set_output(text);
    }

    struct Adder(u32);

    #[jobs]
    impl Adder {
        #[job]
        async fn borrowed(&self, ctx: JobContext, Data(more): Data<u32>) {
            ctx.set_output(self.0 + more);
        }

        #[job]
        async fn shared(self: Arc<Self>, ctx: JobContext) {
            ctx.set_output(self.0);
        }
    }

    #[tokio::test]
    async fn every_kind_of_function_is_called_with_its_data() {
        let builder = builder(module_path!(), &[]).state(2_u8).state(Adder(10));
        let scheduler = builder.start().await.unwrap();
        for (job, expected) in [
            (Job::call(welcome, Welcome { user: welcome::USER }), json!(42)),
            (Job::call(among, 1), json!([1, 2])),
            (Job::call(without_data, ()), json!("none")),
            (Job::call(plain, "text".to_owned()), json!("text")),
            (Job::call(Adder::borrowed, 5), json!(15)),
            (Job::call(Adder::shared, ()), json!(10)),
        ] {
            assert_eq!(output(&scheduler, job).await, expected);
        }
    }
}

mod ids {
    use super::*;

    #[job]
    async fn tick(ctx: JobContext) {
        ctx.set_output(ctx.job_id());
    }

    #[tokio::test(start_paused = true)]
    async fn each_call_makes_up_an_id_unless_it_is_given_one() {
        let scheduler = Running::module(module_path!()).await.scheduler;
        let (anonymous, unique) = (Job::call(tick, ()), Job::call(tick, ()).id("mine"));
        let jobs = [anonymous.clone(), anonymous, unique.clone(), unique];
        let (mut ids, mut duplicates) = (Vec::new(), Vec::new());
        for handle in scheduler.enqueue_all(jobs).await.unwrap() {
            duplicates.push(handle.was_duplicate());
            ids.push(handle.await.info().job_id().to_owned());
        }
        assert_eq!(duplicates, [false, false, false, true]);
        assert_ne!(ids[0], ids[1]);
        let digits = ids[0].strip_prefix("tick/").unwrap();
        assert!(digits.len() == 16 && u64::from_str_radix(digits, 16).is_ok(), "{digits}");
        assert_eq!(ids[2], "mine");
    }

    #[tokio::test(start_paused = true)]
    async fn it_can_be_added_and_edited() {
        let running = Running::module(module_path!()).await;
        let (scheduler, job) = (&running.scheduler, Job::call(tick, ()));
        scheduler.add(job.clone()).await.unwrap();
        scheduler.add_all([job.clone(), job.clone()]).await.unwrap();
        let page = scheduler.jobs(JobFilter::new().handler("tick")).await.unwrap();
        let [seen, _, _] = page.jobs() else { panic!("{page:?}") };
        assert_eq!(running.output(seen.id()).await, seen.id());
        scheduler.edit(seen, job.retries(3)).await.unwrap();
        assert_eq!(running.info(seen.id()).await.policies().retries(), 3);
    }

    #[tokio::test(start_paused = true)]
    async fn a_declared_job_needs_an_id() {
        let problems = problems(builder(module_path!(), &[]).job(Job::call(tick, ()))).await;
        assert!(problems.len() == 1 && problems[0].contains("needs an id"), "{problems:?}");
        let builder = builder(module_path!(), &[]).job(Job::call(tick, ()).id("mine"));
        assert_eq!(Running::start(builder).await.output("mine").await, "mine");
    }

    #[tokio::test]
    async fn the_id_for_a_handler_with_the_longest_name_is_not_too_long() {
        let builder = Scheduler::builder().no_discovery().handler("é".repeat(127) + "e", tick);
        let id = output(&builder.start().await.unwrap(), Job::call(tick, ())).await;
        assert_eq!(id.as_str().unwrap().len(), 255);
    }
}

mod finding {
    use super::*;

    async fn bare(ctx: JobContext) {
        ctx.set_output("bare");
    }

    #[expect(clippy::needless_pass_by_value)]
    fn bare_and_plain(ctx: JobContext) {
        ctx.set_output("plain");
    }

    #[job]
    async fn send(ctx: JobContext) {
        ctx.set_output("here");
    }

    #[tokio::test]
    async fn a_handler_that_the_builder_named_needs_no_attribute() {
        let builder = Scheduler::builder().no_discovery().handler("a", bare);
        let scheduler = builder.handler("b", blocking(bare_and_plain)).start().await.unwrap();
        assert_eq!(output(&scheduler, Job::call(bare, ())).await, "bare");
        assert_eq!(output(&scheduler, Job::call(bare_and_plain, ())).await, "plain");
        assert_eq!(output(&scheduler, Job::call(blocking(bare_and_plain), ())).await, "plain");
    }

    #[tokio::test]
    async fn a_function_that_is_no_handler_or_has_two_names_is_refused() {
        let scheduler = builder(module_path!(), &[]).handler("post", send).start().await.unwrap();
        let error = refusal(&scheduler, Job::call(bare, ())).await;
        assert!(error.contains("finding::bare`: it is not a handler"), "{error}");
        let error = refusal(&scheduler, Job::call(send, ())).await;
        assert!(error.contains(r#"it is both the handler "send" and "post""#), "{error}");
    }

    #[tokio::test]
    async fn a_function_pointer_is_not_taken_for_another_of_its_type() {
        let pointers: [fn(JobContext); 2] = [bare_and_plain, drop];
        let builder = Scheduler::builder().no_discovery().handler("a", blocking(pointers[0]));
        let error = refusal(&builder.start().await.unwrap(), Job::call(pointers[1], ())).await;
        assert!(error.contains("use `Job::for_handler` for a function pointer"), "{error}");
    }

    #[tokio::test]
    async fn a_namesake_from_another_module_is_not_taken_for_it() {
        let scheduler = builder(module_path!(), &[]).start().await.unwrap();
        assert_eq!(output(&scheduler, Job::call(send, ())).await, "here");
        let error = refusal(&scheduler, Job::call(super::elsewhere::send, ())).await;
        assert!(error.contains(r#"its handler "send" is another function"#), "{error}");
    }

    #[tokio::test]
    async fn a_handler_that_the_builder_gives_its_name_stands_in_for_it() {
        let builder = Scheduler::builder().no_discovery().handler("send", bare);
        assert_eq!(output(&builder.start().await.unwrap(), Job::call(send, ())).await, "bare");
    }

    #[tokio::test]
    async fn without_a_store_it_must_be_discovered() {
        let scheduler = Scheduler::builder().no_discovery().start().await.unwrap();
        let error = refusal(&scheduler, Job::call(send, ())).await;
        assert!(error.contains(r#"there is no handler "send""#), "{error}");
    }
}

mod elsewhere {
    #[scheduler_runtime::job]
    pub async fn send() {}
}
