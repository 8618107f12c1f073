//! Runs of random workflows, against a reference that works each step out from those before it.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use scheduler_core::internal::{Graph, GraphState, Mark, StepChanges, StepShape};

use crate::support::seeded;

/// A step, and what it will do whenever it is released.
#[derive(Clone, Debug)]
struct Script {
    before: Vec<usize>,
    may_fail: bool,
    /// In how many openings it fails, if it is released in them.
    failures: usize,
    chosen: Option<Vec<usize>>,
}

/// The order in which active steps end, and after how many ends the run is stopped.
#[derive(Clone, Debug)]
struct Opening {
    order: Vec<Index>,
    stop_after: Option<usize>,
}

/// A step's position says nothing of its place in the graph.
fn scripts() -> impl Strategy<Value = Vec<Script>> {
    let step = (
        vec(any::<Index>(), 0..4),
        prop::bool::weighted(0.25),
        prop_oneof![5 => Just(0), 1 => 1..3_usize],
        prop::option::weighted(0.3, any::<u16>()),
    );
    let with_positions = |steps: Vec<_>| {
        let positions = Just(Vec::from_iter(0..steps.len())).prop_shuffle();
        (Just(steps), positions)
    };
    vec(step, 1..14).prop_flat_map(with_positions).prop_map(|(steps, positions)| {
        let mut scripts = Vec::new();
        for position in 0..steps.len() {
            let rank = positions.iter().position(|own| *own == position).unwrap();
            let (before, may_fail, failures, choice) = steps[rank].clone();
            let before = before.iter().filter(|_| rank > 0).map(|own| positions[own.index(rank)]);
            let chosen =
                choice.map(|bits| (0..steps.len()).filter(move |own| bits >> own & 1 == 1));
            let (before, chosen) = (before.collect(), chosen.map(Vec::from_iter));
            scripts.push(Script { before, may_fail, failures, chosen });
        }
        let before: Vec<_> = scripts.iter().map(|script| script.before.clone()).collect();
        for (step, script) in scripts.iter_mut().enumerate() {
            script
                .chosen
                .iter_mut()
                .for_each(|own| own.retain(|next| before[*next].contains(&step)));
        }
        scripts
    })
}

fn openings() -> impl Strategy<Value = Vec<Opening>> {
    let opening = (vec(any::<Index>(), 14), prop::option::weighted(0.3, 0..6_usize));
    vec(opening.prop_map(|(order, stop_after)| Opening { order, stop_after }), 1..5)
}

fn graph_of(scripts: &[Script]) -> Graph {
    let names: Vec<_> = (0..scripts.len()).map(|step| step.to_string()).collect();
    let shapes = scripts.iter().zip(&names).map(|(script, name)| StepShape {
        name,
        after: script.before.iter().map(|step| names[*step].as_str()).collect(),
        may_fail: script.may_fail,
    });
    Graph::new(&Vec::from_iter(shapes)).unwrap()
}

/// What one opening should come to. It knows nothing of the order in which steps end.
struct Reference<'a> {
    scripts: &'a [Script],
    /// As the last opening left them.
    last: Vec<Mark>,
    opening: usize,
}

impl Reference<'_> {
    fn stands(&self, step: usize, mark: Mark) -> bool {
        matches!(mark, Mark::Succeeded | Mark::NotTaken)
            || (mark == Mark::Failed && self.scripts[step].may_fail)
    }

    fn comes_after(&self, step: usize, earlier: usize) -> bool {
        let before = &self.scripts[step].before;
        before.iter().any(|own| *own == earlier || self.comes_after(*own, earlier))
    }

    fn succeeds(&self, step: usize) -> bool {
        self.opening >= self.scripts[step].failures
    }

    /// Where the step ends up if the run isn't stopped first.
    fn mark(&self, step: usize) -> Mark {
        if self.stands(step, self.last[step]) {
            return self.last[step];
        }
        let before: Vec<_> =
            self.scripts[step].before.iter().map(|own| (*own, self.mark(*own))).collect();
        let turns_away = |(earlier, mark): &(usize, Mark)| {
            let Some(chosen) = &self.scripts[*earlier].chosen else { return false };
            *mark == Mark::Succeeded
                && !chosen.iter().any(|own| *own == step || self.comes_after(step, *own))
        };
        let is_cut_off = !before.is_empty() && before.iter().all(|own| own.1 == Mark::NotTaken);
        if before.iter().any(|(earlier, mark)| !self.stands(*earlier, *mark)) {
            Mark::Blocked
        } else if is_cut_off || before.iter().any(turns_away) {
            Mark::NotTaken
        } else if self.succeeds(step) {
            Mark::Succeeded
        } else {
            Mark::Failed
        }
    }
}

/// A state that is kept in memory, and one that is stored and reloaded for every change.
struct Twins<'a> {
    graph: &'a Graph,
    graph_state: GraphState,
    letters: String,
    is_stopped: bool,
}

impl Twins<'_> {
    fn change(&mut self, change: impl Fn(&mut GraphState) -> StepChanges) -> StepChanges {
        let mut stored = GraphState::read(self.graph, &self.letters, self.is_stopped).unwrap();
        let moves = change(&mut self.graph_state);
        assert_eq!(change(&mut stored), moves);
        self.letters = stored.letters();
        assert_eq!(
            (&self.letters, stored.is_over()),
            (&self.graph_state.letters(), self.graph_state.is_over())
        );
        moves
    }

    fn marks(&self) -> Vec<Mark> {
        (0..self.graph.steps()).map(|step| self.graph_state.mark(step)).collect()
    }
}

fn check_opening(twins: &mut Twins<'_>, reference: &Reference<'_>, opening: &Opening) {
    let (graph, scripts) = (twins.graph, reference.scripts);
    let stood = |step: usize| reference.stands(step, reference.last[step]);
    let mut expected = reference.last.clone();
    let mut has_ended: Vec<_> = (0..scripts.len()).map(stood).collect();
    let (mut is_decided, mut active) = (has_ended.clone(), Vec::new());
    let mut moves = twins.change(|graph_state| graph_state.open(graph));
    twins.is_stopped = false;
    for (turn, pick) in opening.order.iter().enumerate() {
        for step in moves.skipped.iter().chain(&moves.released) {
            assert!(!std::mem::replace(&mut is_decided[*step], true), "{step} is repeated");
        }
        for &step in &moves.skipped {
            assert!(scripts[step].before.iter().all(|own| has_ended[*own]));
            (has_ended[step], expected[step]) = (true, reference.mark(step));
            assert!(matches!(expected[step], Mark::Blocked | Mark::NotTaken));
        }
        for &step in &moves.released {
            assert!(scripts[step].before.iter().all(|own| has_ended[*own]));
            assert!(matches!(reference.mark(step), Mark::Succeeded | Mark::Failed));
            active.push(step);
        }
        assert_eq!(twins.graph_state.is_over(), active.is_empty());
        if active.is_empty() {
            break;
        }
        assert_eq!(twins.change(|graph_state| graph_state.open(graph)), StepChanges::default());
        if opening.stop_after == Some(turn) {
            let skipped: Vec<_> = (0..scripts.len()).filter(|step| !is_decided[*step]).collect();
            for &step in &skipped {
                (is_decided[step], expected[step]) = (true, Mark::Stopped);
            }
            assert_eq!(
                twins.change(GraphState::stop),
                StepChanges { released: Vec::new(), skipped }
            );
            twins.is_stopped = true;
        }
        let step = active.swap_remove(pick.index(active.len()));
        let (is_success, chosen) = (reference.succeeds(step), scripts[step].chosen.as_deref());
        moves = twins.change(|graph_state| graph_state.end(graph, step, is_success, chosen));
        let again =
            twins.change(|graph_state| graph_state.end(graph, step, !is_success, Some(&[])));
        assert_eq!(again, StepChanges::default());
        let is_interrupted = twins.is_stopped && !is_success;
        has_ended[step] = true;
        expected[step] = if is_interrupted { Mark::Interrupted } else { reference.mark(step) };
    }

    assert!(is_decided.iter().all(|own| *own) && active.is_empty());
    assert_eq!(twins.marks(), expected);
    let unmet = (0..scripts.len()).filter(|step| !reference.stands(*step, expected[*step]));
    assert_eq!(twins.graph_state.has_succeeded(graph), unmet.clone().count() == 0);
    assert!(
        twins.graph_state.failures(graph).eq(unmet.filter(|own| expected[*own] == Mark::Failed))
    );
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn a_run_comes_to_what_the_reference_says_in_any_order(
        scripts in scripts(),
        mut openings in openings(),
    ) {
        let graph = graph_of(&scripts);
        let graph_state = GraphState::new(&graph);
        let mut twins = Twins { graph: &graph, letters: graph_state.letters(), graph_state, is_stopped: false };
        // By the third opening nothing fails, so one that isn't stopped finishes the run.
        let last = Opening { stop_after: None, ..openings[0].clone() };
        openings.extend([last.clone(), last]);
        for (number, opening) in openings.iter().enumerate() {
            let reference = Reference { scripts: &scripts, last: twins.marks(), opening: number };
            check_opening(&mut twins, &reference, opening);
        }
        prop_assert!(twins.graph_state.has_succeeded(&graph));
    }
}
