//! A workflow's steps and what each waits for. A step is known by its position.

use std::collections::HashMap;
use std::sync::OnceLock;

use crate::text::{MAX_ID_BYTES, check_id, closest};

#[doc(hidden)]
pub const MAX_STEPS: usize = 1000;

/// The most errors that are reported for one graph.
const MAX_ERRORS: usize = 20;

/// What the graph needs to know of a step.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct StepShape<'a> {
    pub name: &'a str,
    pub after: Vec<&'a str>,
    pub may_fail: bool,
}

/// A directed acyclic graph of at least one step.
#[derive(Debug)]
#[doc(hidden)]
pub struct Graph {
    nodes: Vec<Node>,
    positions: HashMap<Box<str>, usize>,
    /// A topological order of the steps.
    order: Vec<usize>,
    ancestors: OnceLock<Vec<StepSet>>,
}

#[derive(Debug)]
struct Node {
    before: Vec<usize>,
    next: Vec<usize>,
    may_fail: bool,
}

/// A set of steps.
#[derive(Clone, Copy, Debug, Default)]
struct StepSet([u64; MAX_STEPS.div_ceil(64)]);

#[doc(hidden)]
impl Graph {
    /// Validates the steps and builds their graph. On failure, returns a message for each error.
    pub fn new(steps: &[StepShape<'_>]) -> Result<Self, Vec<String>> {
        if steps.is_empty() {
            return Err(vec!["a workflow needs at least one step".into()]);
        } else if steps.len() > MAX_STEPS {
            return Err(vec![format!("a workflow has {MAX_STEPS} steps at most")]);
        }
        let (mut positions, mut errors) = (HashMap::with_capacity(steps.len()), Vec::new());
        for (position, step) in steps.iter().enumerate() {
            if let Err(error) = check_id("step name", step.name) {
                errors.push(error.to_string());
            } else if positions.insert(Box::from(step.name), position).is_some() {
                errors.push(format!("two steps are called {}", quoted(step.name)));
            }
        }
        let mut nodes = Vec::with_capacity(steps.len());
        for step in steps {
            let mut before = Vec::with_capacity(step.after.len());
            for name in &step.after {
                match positions.get(*name) {
                    Some(position) => before.push(*position),
                    None if errors.len() < MAX_ERRORS => errors.push(unknown(step, name, steps)),
                    None => {}
                }
            }
            before.sort_unstable();
            before.dedup();
            nodes.push(Node { before, next: Vec::new(), may_fail: step.may_fail });
        }
        if !errors.is_empty() {
            errors.dedup();
            errors.truncate(MAX_ERRORS);
            return Err(errors);
        }
        for step in 0..nodes.len() {
            for index in 0..nodes[step].before.len() {
                let earlier = nodes[step].before[index];
                nodes[earlier].next.push(step);
            }
        }
        let order = sort(&nodes).map_err(|cycle| {
            let path: Vec<_> = cycle.into_iter().map(|step| quoted(steps[step].name)).collect();
            vec![format!("the steps wait for each other in a cycle: {}", path.join(" -> "))]
        })?;
        Ok(Self { nodes, positions, order, ancestors: OnceLock::new() })
    }

    pub fn steps(&self) -> usize {
        self.nodes.len()
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    /// The steps that `step` waits for, in order.
    pub fn before(&self, step: usize) -> &[usize] {
        &self.nodes[step].before
    }

    /// The steps that wait for `step`, in order.
    pub fn next(&self, step: usize) -> &[usize] {
        &self.nodes[step].next
    }

    pub(super) fn may_fail(&self, step: usize) -> bool {
        self.nodes[step].may_fail
    }

    /// Whether `later` waits for `earlier`, directly or through other steps.
    pub fn leads_to(&self, earlier: usize, later: usize) -> bool {
        self.before(later).binary_search(&earlier).is_ok() || self.ancestors()[later].has(earlier)
    }

    /// The successors of `step` that a choice of branches skips: all but those in `chosen` and
    /// those that depend on one of them.
    pub(super) fn passed_over(&self, step: usize, chosen: &[usize]) -> Vec<usize> {
        let mut set = StepSet::default();
        chosen.iter().filter(|next| **next < self.steps()).for_each(|next| set.add(*next));
        let is_join =
            |next: usize| self.before(next).len() > 1 && self.ancestors()[next].intersects(&set);
        self.next(step).iter().copied().filter(|next| !set.has(*next) && !is_join(*next)).collect()
    }

    fn ancestors(&self) -> &[StepSet] {
        self.ancestors.get_or_init(|| {
            let mut all = vec![StepSet::default(); self.steps()];
            for &step in &self.order {
                for &earlier in self.before(step) {
                    let theirs = all[earlier];
                    all[step].0.iter_mut().zip(theirs.0).for_each(|(bits, word)| *bits |= word);
                    all[step].add(earlier);
                }
            }
            all
        })
    }
}

/// Quotes a name as the runtime's messages do. Only a name that is too long to be valid is
/// truncated.
fn quoted(name: &str) -> String {
    format!("{:?}", String::from_iter(name.chars().take(MAX_ID_BYTES)))
}

fn unknown(step: &StepShape<'_>, name: &str, steps: &[StepShape<'_>]) -> String {
    let near =
        closest(name, steps.iter().map(|other| other.name).filter(|other| *other != step.name));
    let hint = near.map(|near| format!("; did you mean {}?", quoted(near))).unwrap_or_default();
    format!("step {} waits for {}, which is no step{hint}", quoted(step.name), quoted(name))
}

/// Sorts the steps topologically. If there is a cycle, returns it in running order, with its first
/// step repeated at the end.
fn sort(nodes: &[Node]) -> Result<Vec<usize>, Vec<usize>> {
    let mut unmet: Vec<_> = nodes.iter().map(|node| node.before.len()).collect();
    let mut order: Vec<_> = (0..nodes.len()).filter(|step| unmet[*step] == 0).collect();
    for done in 0.. {
        let Some(&step) = order.get(done) else { break };
        for &next in &nodes[step].next {
            unmet[next] -= 1;
            order.extend((unmet[next] == 0).then_some(next));
        }
    }
    let is_stuck = |step: &usize| unmet[*step] > 0;
    let Some(stuck) = (0..nodes.len()).find(is_stuck) else { return Ok(order) };
    // Each stuck step waits for another, so a walk back from any one ends up on a cycle.
    let back = |step: &usize| nodes[*step].before.iter().copied().find(is_stuck);
    let on_cycle = std::iter::successors(Some(stuck), back).nth(nodes.len()).unwrap_or(stuck);
    let rest = std::iter::successors(back(&on_cycle), back).take_while(|step| *step != on_cycle);
    let mut cycle: Vec<_> = rest.chain([on_cycle]).collect();
    cycle.reverse();
    let first = (0..cycle.len()).min_by_key(|index| cycle[*index]).unwrap_or_default();
    cycle.rotate_left(first);
    cycle.push(cycle[0]);
    Err(cycle)
}

impl StepSet {
    fn add(&mut self, step: usize) {
        self.0[step / 64] |= 1 << (step % 64);
    }

    fn has(&self, step: usize) -> bool {
        self.0[step / 64] & (1 << (step % 64)) != 0
    }

    fn intersects(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0).any(|(bits, word)| bits & word != 0)
    }
}
