//! Steps that choose what follows.

use std::time::Duration;

use scheduler_runtime::{Job, Outcome, Step};

use super::support::*;

fn choosing(branches: &'static str) -> Step {
    doing("if", "", move |ctx, _| async move { Ok(ctx.choose(branches.split_whitespace())?) })
}

fn fork(first: Step) -> Job {
    let branches = [step("x", "if", 1.0), step("x2", "x", 1.0), step("y", "if", 1.0)];
    workflow([first].into_iter().chain(branches).chain([step("join", "x2 y", 1.0)]))
}

#[apply(everywhere)]
async fn a_join_runs_after_the_branches_that_were_taken_if_there_are_any() {
    let rig = Rig::new().await;
    for (chosen, seconds, states) in [
        ("y", 2.0, "if:ok x:not_taken x2:not_taken y:ok join:ok"),
        ("x", 3.0, "if:ok x:ok x2:ok y:not_taken join:ok"),
        ("y x", 3.0, "if:ok x:ok x2:ok y:ok join:ok"),
        ("", 0.0, "if:ok x:not_taken x2:not_taken y:not_taken join:not_taken"),
    ] {
        let run = rig.run(fork(choosing(chosen))).await;
        assert_eq!((run.outcome(), run.duration()), (&Outcome::Succeeded, secs(seconds)));
        assert_eq!(rig.states(id(&run)).await, states);
    }
}

#[apply(everywhere)]
async fn a_step_that_is_not_chosen_runs_only_if_it_comes_after_one_that_is() {
    let rig = Rig::new().await;
    let steps = [
        choosing("x"),
        step("x", "if", 1.0),
        step("join", "if x", 1.0),
        step("other", "", 3.0),
        step("y", "if other", 1.0),
    ];
    let run = rig.run(workflow(steps)).await;
    assert_eq!(rig.states(id(&run)).await, "if:ok x:ok join:ok other:ok y:not_taken");
}

#[apply(everywhere)]
async fn a_choice_counts_only_if_its_attempt_succeeds() {
    let rig = Rig::new().await;
    let unsure = doing("if", "", |ctx, _| async move {
        if ctx.attempt() == 1 {
            ctx.choose(["x"])?;
            anyhow::bail!("no");
        }
        Ok(())
    });
    let run = rig.run(fork(unsure.clone().retries(1).backoff(Duration::ZERO))).await;
    assert_eq!(rig.states(id(&run)).await, "if:ok x:ok x2:ok y:ok join:ok");
    let run = rig.run(fork(unsure.allow_failure())).await;
    assert_eq!(rig.states(id(&run)).await, "if:failed x:ok x2:ok y:ok join:ok");
}

#[apply(everywhere)]
async fn only_a_step_that_is_next_can_be_chosen() {
    let rig = Rig::new().await;
    for (chosen, why) in [
        ("x x2", r#"step "if" can't choose "x2", which isn't next after it"#),
        ("joim", r#"there is no step "joim"; did you mean "join"?"#),
    ] {
        let run = rig.run(fork(choosing(chosen))).await;
        assert_eq!(run.outcome(), &Outcome::failed(format!(r#"step "if" failed: {why}"#)));
    }
}
