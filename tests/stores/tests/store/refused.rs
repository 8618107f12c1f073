//! A row that the database refuses to write holds up no other.

use scheduler_runtime::{HealthProblemKind, Job, Step, Trigger};

use crate::support::*;

on_both_stores!(in_virtual_time:
    an_error_text_that_is_refused_is_replaced_and_holds_up_no_other_outcome,
    an_output_that_is_refused_fails_its_run_once,
    an_outcome_that_is_refused_in_any_form_waits_alone_and_shows_in_health,
    a_run_whose_outcome_is_refused_keeps_its_lease_and_is_not_repeated,
    a_job_that_cannot_be_claimed_holds_up_no_other,
    a_workflow_whose_end_is_refused_holds_up_no_other,
);

/// Has the database refuse the rows of `table` that meet `condition`, with the word "forbidden".
pub async fn forbid(database: &Database, action: &str, table: &str, condition: &str) {
    let trigger =
        format!("CREATE TRIGGER forbid BEFORE {action} ON {table} FOR EACH ROW WHEN ({condition})");
    let sql = match database.backend {
        Backend::Sqlite => format!("{trigger} BEGIN SELECT RAISE(ABORT, 'forbidden'); END"),
        #[cfg(feature = "servers")]
        Backend::Postgres => format!(
            "CREATE FUNCTION forbid() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''forbidden''; END';
             {trigger} EXECUTE FUNCTION forbid()"
        ),
    };
    database.sql(&sql).await;
}

pub async fn allow(database: &Database, table: &str) {
    let on =
        if database.backend == Backend::Sqlite { String::new() } else { format!("ON {table}") };
    database.sql(&format!("DROP TRIGGER forbid {on}")).await;
}

/// Starts a node on which `job` is due among 40 others, and checks that those go on as they should.
async fn among_others(world: &World<'_>, job: Job) -> scheduler_runtime::Scheduler {
    let node = world.node().store(world.store.clone().lease(secs(6))).start().await.unwrap();
    let others = (0..40).map(|number| once(&format!("once {number}"), 1));
    let jobs = others.chain([job.trigger(Trigger::at(at(1))), every("steady", 2)]);
    node.add_all(jobs).await.unwrap();
    world.pass(20).await;

    assert_eq!(world.starts("steady"), [2, 4, 6, 8, 10, 12, 14, 16, 18, 20]);
    assert_eq!(info(&node, "steady").await.stats().succeeded(), 10);
    for id in (0..40).map(|number| format!("once {number}")) {
        assert_eq!((world.starts(&id), info(&node, &id).await.stats().succeeded()), (vec![1], 1));
    }
    node
}

async fn an_error_text_that_is_refused_is_replaced_and_holds_up_no_other_outcome(
    world: &World<'_>,
) {
    forbid(world.database, "INSERT", "scheduler_runs", "NEW.detail LIKE '%…%'").await;
    let node = among_others(world, Job::for_handler("odd", "fail").data("and so on…")).await;

    let [run] = &world.history("odd").await[..] else { panic!() };
    let error = run.outcome().error().unwrap();
    assert_eq!(error, "the attempt failed, but the store refused to keep that: forbidden");
    assert!(node.health().await.is_healthy());
}

async fn an_output_that_is_refused_fails_its_run_once(world: &World<'_>) {
    forbid(world.database, "INSERT", "scheduler_runs", "NEW.output IS NOT NULL").await;
    among_others(world, Job::for_handler("odd", "echo").data("anything").retries(3)).await;

    let [run] = &world.history("odd").await[..] else { panic!() };
    let error = "the attempt succeeded, but the store refused to keep that: forbidden";
    assert_eq!((run.outcome().error(), run.attempts()), (Some(error), 1));
}

async fn an_outcome_that_is_refused_in_any_form_waits_alone_and_shows_in_health(world: &World<'_>) {
    forbid(world.database, "INSERT", "scheduler_runs", "NEW.job_id = 'odd'").await;
    let node = among_others(world, Job::for_handler("odd", "echo").data("kept")).await;
    let problems = node.health().await.problems();
    assert_eq!(
        Vec::from_iter(problems.iter().map(|own| own.kind())),
        [HealthProblemKind::WritesFailing]
    );

    allow(world.database, "scheduler_runs").await;
    world.pass(23).await;

    let [run] = &world.history("odd").await[..] else { panic!() };
    assert_eq!((run.outcome().is_success(), run.output()), (true, Some(&json!("kept"))));
    assert!(node.health().await.is_healthy());
}

async fn a_run_whose_outcome_is_refused_keeps_its_lease_and_is_not_repeated(world: &World<'_>) {
    forbid(world.database, "INSERT", "scheduler_runs", "NEW.job_id = 'odd'").await;
    let start = || world.node().store(world.store.clone().lease(secs(6))).start();
    let (node, _other) = (start().await.unwrap(), start().await.unwrap());
    node.add(once("odd", 1)).await.unwrap();
    world.pass(40).await;
    let states =
        Vec::from_iter(info(&node, "odd").await.run_statuses().iter().map(|run| run.state()));
    assert_eq!(
        (world.starts("odd"), states),
        (vec![1], vec![scheduler_runtime::RunState::Running])
    );

    allow(world.database, "scheduler_runs").await;
    world.pass(43).await;
    assert_eq!((world.starts("odd"), info(&node, "odd").await.stats().succeeded()), (vec![1], 1));
}

#[cfg(feature = "servers")]
#[test]
fn a_trigger_may_refuse_a_row_with_any_sqlstate() {
    for statement in
        ["RAISE SQLSTATE '42501'", "RAISE SQLSTATE '55000'", "PERFORM FROM no_such_table"]
    {
        in_virtual_time(Backend::Postgres, async |world| {
            forbid(world.database, "INSERT", "scheduler_runs", "NEW.job_id = 'odd'").await;
            let function = "CREATE OR REPLACE FUNCTION forbid() RETURNS trigger LANGUAGE plpgsql";
            world.database.sql(&format!("{function} AS $$ BEGIN {statement}; END $$")).await;
            let node = among_others(world, Job::for_handler("odd", "note")).await;
            assert!(!node.health().await.is_healthy(), "{statement}");
        });
    }
}

async fn a_job_that_cannot_be_claimed_holds_up_no_other(world: &World<'_>) {
    forbid(world.database, "UPDATE", "scheduler_jobs", "NEW.id = 'odd'").await;
    let node = among_others(world, Job::for_handler("odd", "note")).await;
    let [problem] = &node.health().await.problems()[..] else { panic!() };
    assert!(problem.reason().contains("claiming due runs keeps failing"), "{problem}");

    allow(world.database, "scheduler_jobs").await;
    world.pass(23).await;

    assert_eq!(world.starts("odd").len(), 1);
    assert!(node.health().await.is_healthy());
}

async fn a_workflow_whose_end_is_refused_holds_up_no_other(world: &World<'_>) {
    forbid(world.database, "INSERT", "scheduler_runs", "NEW.job_id = 'odd'").await;
    let workflow = |id: &str| Job::workflow(id, [Step::for_handler("only", "note")]);
    let node = world.start().await;
    node.add_all([workflow("odd").trigger(Trigger::at(at(1))), workflow("sound").trigger(rate(5))])
        .await
        .unwrap();
    world.pass(17).await;
    assert_eq!(info(&node, "sound").await.stats().succeeded(), 3);
    assert!(!node.health().await.is_healthy());

    allow(world.database, "scheduler_runs").await;
    world.pass(19).await;
    assert_eq!(info(&node, "odd").await.stats().succeeded(), 1);
    assert!(node.health().await.is_healthy());
}
