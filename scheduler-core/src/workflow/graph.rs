//! A workflow's steps and what each waits for. A step is known by its position.

use std::collections::HashMap;
use std::sync::OnceLock;

use crate::text::{MAX_ID_BYTES, check_id, closest};

#[doc(hidden)]
pub const MAX_STEPS: usize = 1000;

/// How many faults of one graph are spelt out.
const FAULTS_SHOWN: usize = 20;

/// What the graph needs to know of a step.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct StepShape<'a> {
    pub name: &'a str,
    pub after: Vec<&'a str>,
    pub may_fail: bool,
}

/// It has at least one step, and no cycle.
#[derive(Debug)]
#[doc(hidden)]
pub struct Graph {
    nodes: Vec<Node>,
    positions: HashMap<Box<str>, usize>,
    /// Each step comes after all that it waits for.
    order: Vec<usize>,
    ancestors: OnceLock<Vec<Set>>,
}

#[derive(Debug)]
struct Node {
    before: Vec<usize>,
    next: Vec<usize>,
    may_fail: bool,
}

/// A set of steps.
#[derive(Clone, Copy, Debug, Default)]
struct Set([u64; MAX_STEPS.div_ceil(64)]);

#[doc(hidden)]
impl Graph {
    /// On failure, returns a sentence for each fault.
    pub fn new(steps: &[StepShape<'_>]) -> Result<Self, Vec<String>> {
        if steps.is_empty() {
            return Err(vec!["a workflow needs at least one step".into()]);
        } else if steps.len() > MAX_STEPS {
            return Err(vec![format!("a workflow has {MAX_STEPS} steps at most")]);
        }
        let (mut positions, mut faults) = (HashMap::with_capacity(steps.len()), Vec::new());
        for (position, step) in steps.iter().enumerate() {
            if let Err(error) = check_id("step name", step.name) {
                faults.push(error.to_string());
            } else if positions.insert(Box::from(step.name), position).is_some() {
                faults.push(format!("two steps are called {}", quoted(step.name)));
            }
        }
        let mut nodes = Vec::with_capacity(steps.len());
        for step in steps {
            let mut before = Vec::with_capacity(step.after.len());
            for name in &step.after {
                match positions.get(*name) {
                    Some(position) => before.push(*position),
                    None if faults.len() < FAULTS_SHOWN => faults.push(unknown(step, name, steps)),
                    None => {}
                }
            }
            before.sort_unstable();
            before.dedup();
            nodes.push(Node { before, next: Vec::new(), may_fail: step.may_fail });
        }
        if !faults.is_empty() {
            faults.dedup();
            faults.truncate(FAULTS_SHOWN);
            return Err(faults);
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

    /// The steps that wait for `step`, but for `chosen` and those that come after one of them.
    pub(super) fn passed_over(&self, step: usize, chosen: &[usize]) -> Vec<usize> {
        let mut set = Set::default();
        chosen.iter().filter(|own| **own < self.steps()).for_each(|own| set.add(*own));
        let is_join =
            |next: usize| self.before(next).len() > 1 && self.ancestors()[next].meets(&set);
        self.next(step).iter().copied().filter(|next| !set.has(*next) && !is_join(*next)).collect()
    }

    fn ancestors(&self) -> &[Set] {
        self.ancestors.get_or_init(|| {
            let mut all = vec![Set::default(); self.steps()];
            for &step in &self.order {
                for &earlier in self.before(step) {
                    let theirs = all[earlier];
                    all[step].0.iter_mut().zip(theirs.0).for_each(|(own, word)| *own |= word);
                    all[step].add(earlier);
                }
            }
            all
        })
    }
}

/// As the runtime's messages show a name. Only one that is unfit anyway is cut.
fn quoted(name: &str) -> String {
    format!("{:?}", String::from_iter(name.chars().take(MAX_ID_BYTES)))
}

fn unknown(step: &StepShape<'_>, name: &str, steps: &[StepShape<'_>]) -> String {
    let near = closest(name, steps.iter().map(|other| other.name).filter(|own| *own != step.name));
    let hint = near.map(|near| format!("; did you mean {}?", quoted(near))).unwrap_or_default();
    format!("step {} waits for {}, which is no step{hint}", quoted(step.name), quoted(name))
}

/// An order in which the steps can run, or else a cycle in that direction, with its first step
/// again at its end.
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

impl Set {
    fn add(&mut self, step: usize) {
        self.0[step / 64] |= 1 << (step % 64);
    }

    fn has(&self, step: usize) -> bool {
        self.0[step / 64] & (1 << (step % 64)) != 0
    }

    fn meets(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0).any(|(own, word)| own & word != 0)
    }
}
