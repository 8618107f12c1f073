//! Which annotated functions a scheduler takes.

use scheduler_runtime::{JobFilter, Scheduler, SchedulerBuilder};

use crate::harness::{Running, builder, problems};

mod billing {
    #[scheduler_runtime::scheduled(on_request)]
    async fn invoice() {}

    mod tax {
        #[scheduler_runtime::scheduled(on_request)]
        async fn declare() {}
    }
}

mod billing_archive {
    #[scheduler_runtime::scheduled(on_request)]
    async fn archive() {}
}

mod clash {
    mod two {
        #[scheduler_runtime::scheduled(on_request)]
        async fn sweep() {}
    }

    mod one {
        #[scheduler_runtime::scheduled(on_request, id = "sweep")]
        async fn tidy() {}
    }
}

mod needy {
    use scheduler_runtime::{State, scheduled};

    #[scheduled(on_request)]
    async fn query(_: State<String>) {}
}

fn path(module: &str) -> String {
    format!("{}::{module}", module_path!())
}

async fn ids(builder: SchedulerBuilder) -> Vec<String> {
    let page = Running::start(builder).await.scheduler.jobs(JobFilter::new()).await.unwrap();
    page.jobs().iter().map(|job| job.id().to_owned()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_module_includes_those_inside_it_but_not_a_longer_name() {
    assert_eq!(ids(builder(&path("billing"), &[])).await, ["declare", "invoice"]);
    assert_eq!(ids(builder(&path("billing::tax"), &[])).await, ["declare"]);
}

#[tokio::test(start_paused = true)]
async fn modules_add_up() {
    let both = builder(&path("billing::tax"), &[]).discover_in(path("clash::one"));
    assert_eq!(ids(both).await, ["declare", "sweep"]);
}

#[tokio::test(start_paused = true)]
async fn discovery_can_be_turned_off() {
    assert!(ids(Scheduler::builder().no_discovery()).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_default_is_the_whole_program() {
    let problems = problems(Scheduler::builder()).await.concat();
    assert!(problems.contains("discovery::clash") && problems.contains("placeholders::missing"));
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_id_names_both_functions_in_order_of_module() {
    let problems = problems(builder(&path("clash"), &[])).await;
    let [problem] = &problems[..] else { panic!("{problems:#?}") };
    let position = |function| problem.find(&format!("{} ({}:", path(function), file!())).unwrap();
    assert!(position("clash::one::tidy") < position("clash::two::sweep"));
}

#[tokio::test(start_paused = true)]
async fn missing_state_names_the_job_and_the_type() {
    let problems = problems(builder(&path("needy"), &[])).await;
    let [problem] = &problems[..] else { panic!("{problems:#?}") };
    assert!(problem.contains("query") && problem.contains("String"), "{problem}");
}
