//! Which graphs are refused, and in what words.

use proptest::collection::vec;
use proptest::prelude::*;
use scheduler_core::internal::{Graph, GraphState, Mark, StepShape};

use crate::support::seeded;

/// Each step is its name and those that it waits for, parted by spaces.
fn graph(steps: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<Graph, Vec<String>> {
    let shapes = steps.iter().map(|(name, after)| StepShape {
        name: name.as_ref(),
        after: after.as_ref().split_whitespace().collect(),
        may_fail: false,
    });
    Graph::new(&Vec::from_iter(shapes))
}

fn faults(steps: &[(&str, &str)]) -> Vec<String> {
    graph(steps).unwrap_err()
}

fn chain(length: usize) -> Vec<(String, String)> {
    let before = |step: usize| step.checked_sub(1).map(|own| own.to_string()).unwrap_or_default();
    (0..length).map(|step| (step.to_string(), before(step))).collect()
}

#[test]
fn a_workflow_has_from_one_to_a_thousand_steps() {
    assert_eq!(faults(&[]), ["a workflow needs at least one step"]);
    assert_eq!(graph(&chain(1)).unwrap().steps(), 1);
    assert!(graph(&chain(1000)).unwrap().leads_to(0, 999));
    assert_eq!(graph(&chain(1001)).unwrap_err(), ["a workflow has 1000 steps at most"]);
}

#[test]
fn every_repeated_or_unknown_step_is_named_once() {
    assert_eq!(
        faults(&[("extract", ""), ("a", ""), ("a", ""), ("a", ""), ("load", "extarct zzzzzz")]),
        [
            r#"two steps are called "a""#,
            r#"step "load" waits for "extarct", which is no step; did you mean "extract"?"#,
            r#"step "load" waits for "zzzzzz", which is no step"#,
        ]
    );
}

#[test]
fn only_the_first_faults_are_spelt_out() {
    let steps: Vec<_> = (0..1000).map(|step| (step.to_string(), "missing")).collect();
    assert_eq!(graph(&steps).unwrap_err().len(), 20);
}

#[test]
fn a_name_must_be_fit_for_an_id() {
    let long = "x".repeat(256);
    for (name, why) in [
        ("", "is blank"),
        ("a\u{1f}b", "contains a control character"),
        (&long, "is 256 bytes long; the limit is 255"),
    ] {
        let faults = faults(&[(name, "")]);
        assert!(faults[0].contains("step name") && faults[0].ends_with(why), "{faults:?}");
    }
}

#[test]
fn a_cycle_is_named_in_the_order_of_running_without_what_hangs_on_it() {
    let cycle = |path| [format!("the steps wait for each other in a cycle: {path}")];
    assert_eq!(faults(&[("a", "a")]), cycle(r#""a" -> "a""#));
    assert_eq!(
        faults(&[("tail", "c"), ("root", ""), ("a", "root c"), ("b", "a"), ("c", "b")]),
        cycle(r#""a" -> "b" -> "c" -> "a""#)
    );
}

#[test]
fn waiting_twice_for_a_step_is_waiting_once() {
    let graph = graph(&[("a", ""), ("b", "a a")]).unwrap();
    let mut graph_state = GraphState::new(&graph);
    assert_eq!(graph_state.open(&graph).released, [0]);
    assert_eq!(graph_state.end(&graph, 0, true, None).released, [1]);
}

#[test]
fn the_stored_letters_keep_their_meaning() {
    use Mark::*;
    let graph = graph(&chain(8)).unwrap();
    let graph_state = GraphState::read(&graph, "pasfibNx", false).unwrap();
    assert_eq!(
        Vec::from_iter((0..8).map(|step| graph_state.mark(step))),
        [Pending, Active, Succeeded, Failed, Interrupted, Blocked, NotTaken, Stopped]
    );
    assert_eq!(graph_state.letters(), "pasfibNx");
    for unfit in ["", "pasfibn", "pasfibnxx", "pasfibn?", "pasfibé"] {
        assert!(GraphState::read(&graph, unfit, false).is_none(), "{unfit}");
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_graph_is_refused_just_if_it_has_a_cycle_and_the_one_named_is_real(
        size in 1..9_usize,
        edges in vec((0..8_usize, 0..8_usize), 0..10),
    ) {
        let edges: Vec<_> = edges.iter().map(|(from, to)| (from % size, to % size)).collect();
        let mut paths = edges.clone();
        for via in 0..size {
            for (from, to) in (0..size * size).map(|pair| (pair / size, pair % size)) {
                if paths.contains(&(from, via)) && paths.contains(&(via, to)) {
                    paths.push((from, to));
                }
            }
        }
        let after = |step| -> String {
            edges.iter().filter(|(_, to)| *to == step).map(|(from, _)| format!("{from} ")).collect()
        };
        match graph(&Vec::from_iter((0..size).map(|step| (step.to_string(), after(step))))) {
            Ok(graph) => {
                prop_assert!(paths.iter().all(|(from, to)| from != to));
                for (from, to) in (0..size * size).map(|pair| (pair / size, pair % size)) {
                    prop_assert_eq!(graph.leads_to(from, to), paths.contains(&(from, to)));
                }
            }
            Err(faults) => {
                let names = faults[0].split('"').skip(1).step_by(2);
                let mut path: Vec<usize> = names.map(|name| name.parse().unwrap()).collect();
                prop_assert!(path.len() >= 2 && path.first() == path.last());
                prop_assert!(path.windows(2).all(|pair| edges.contains(&(pair[0], pair[1]))));
                let length = path.len() - 1;
                path.sort_unstable();
                path.dedup();
                prop_assert_eq!(path.len(), length);
            }
        }
    }

    /// Such letters could only come from a row that someone has changed.
    #[test]
    fn a_state_with_any_letters_comes_to_an_end(
        letters in "[pasfibnxPAN]{5}",
        is_stopped: bool,
        chosen in vec(0..2000_usize, 0..3),
    ) {
        let graph = graph(&[("a", ""), ("b", "a"), ("c", "a"), ("d", "b c"), ("e", "a d")]).unwrap();
        let mut graph_state = GraphState::read(&graph, &letters, is_stopped).unwrap();
        graph_state.open(&graph);
        for step in [2000, 0, 1, 2, 3, 4] {
            graph_state.end(&graph, step, true, Some(&chosen));
        }
        prop_assert!(graph_state.is_over());
    }
}
