//! The state of each step in one run of a workflow.
//!
//! A step is decided once, when the last step that it waits for has ended. So a join runs once,
//! what becomes of a step doesn't depend on the order in which others end, and a whole run costs
//! time in proportion to the graph's size.

use super::graph::Graph;

/// The state of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Mark {
    Pending,
    /// It has been released, and hasn't ended.
    Active,
    Succeeded,
    Failed,
    /// It was active when the run was stopped, and didn't succeed.
    Interrupted,
    /// It comes after a step that failed.
    Blocked,
    /// It is on a branch that wasn't taken.
    NotTaken,
    /// It was pending when the run was stopped.
    Stopped,
}

impl Mark {
    /// The letter that stands for it in the stored format.
    fn letter(self) -> char {
        match self {
            Self::Pending => 'p',
            Self::Active => 'a',
            Self::Succeeded => 's',
            Self::Failed => 'f',
            Self::Interrupted => 'i',
            Self::Blocked => 'b',
            Self::NotTaken => 'n',
            Self::Stopped => 'x',
        }
    }

    fn read(letter: char) -> Option<Self> {
        Some(match letter {
            'p' => Self::Pending,
            'a' => Self::Active,
            's' => Self::Succeeded,
            'f' => Self::Failed,
            'i' => Self::Interrupted,
            'b' => Self::Blocked,
            'n' => Self::NotTaken,
            'x' => Self::Stopped,
            _ => return None,
        })
    }
}

/// The steps that one call has released or skipped.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[doc(hidden)]
pub struct StepChanges {
    /// The steps to run.
    pub released: Vec<usize>,
    /// The steps that will not run.
    pub skipped: Vec<usize>,
}

/// The state of one run. Every method must be given the graph that the state was made for.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct GraphState {
    steps: Vec<StepEntry>,
    active: usize,
    is_stopped: bool,
}

#[derive(Clone, Copy, Debug)]
struct StepEntry {
    mark: Mark,
    /// Whether a predecessor has chosen other branches.
    is_passed_over: bool,
    /// For a pending step, how many of its predecessors have yet to end. They are first counted
    /// when one ends, because a store reloads the state for each step.
    unmet: Option<u16>,
}

#[doc(hidden)]
impl GraphState {
    /// A run that has yet to be [opened](Self::open).
    pub fn new(graph: &Graph) -> Self {
        let step = StepEntry { mark: Mark::Stopped, is_passed_over: false, unmet: None };
        Self { steps: vec![step; graph.steps()], active: 0, is_stopped: false }
    }

    /// Starts a new run, or restarts one that is over from the steps that didn't succeed. Steps
    /// that succeeded keep their results and their choices of branch, and allowed failures are kept
    /// too.
    pub fn open(&mut self, graph: &Graph) -> StepChanges {
        let mut changes = StepChanges::default();
        if !self.is_over() {
            return changes;
        }
        self.is_stopped = false;
        for step in 0..self.steps.len() {
            if !self.is_done(graph, step) {
                (self.steps[step].mark, self.steps[step].unmet) = (Mark::Pending, None);
            }
        }
        let is_ready = |step: &usize| self.count_unmet(graph, *step) == 0;
        let ready = self.marked(Mark::Pending).filter(is_ready).collect();
        self.decide(graph, ready, &mut changes);
        changes
    }

    /// Ends `step` if it is active, and otherwise does nothing. If it succeeded and `chosen` is
    /// given, only the chosen branches are taken.
    pub fn end(
        &mut self,
        graph: &Graph,
        step: usize,
        is_success: bool,
        chosen: Option<&[usize]>,
    ) -> StepChanges {
        let mut changes = StepChanges::default();
        let Some(entry) = self.steps.get_mut(step).filter(|entry| entry.mark == Mark::Active)
        else {
            return changes;
        };
        entry.mark = match is_success {
            true => Mark::Succeeded,
            false if self.is_stopped => Mark::Interrupted,
            false => Mark::Failed,
        };
        self.active -= 1;
        if let Some(chosen) = chosen.filter(|_| is_success) {
            for next in graph.passed_over(step, chosen) {
                self.steps[next].is_passed_over = true;
            }
        }
        let mut ready = Vec::new();
        self.collect_ready(graph, step, &mut ready);
        self.decide(graph, ready, &mut changes);
        changes
    }

    /// Stops releasing steps. The run is over once the active ones have ended.
    pub fn stop(&mut self) -> StepChanges {
        self.is_stopped = true;
        let skipped: Vec<_> = self.marked(Mark::Pending).collect();
        for step in &skipped {
            self.steps[*step].mark = Mark::Stopped;
        }
        StepChanges { released: Vec::new(), skipped }
    }

    pub fn mark(&self, step: usize) -> Mark {
        self.steps[step].mark
    }

    pub fn marked(&self, mark: Mark) -> impl Iterator<Item = usize> {
        (0..self.steps.len()).filter(move |step| self.mark(*step) == mark)
    }

    pub fn is_over(&self) -> bool {
        self.active == 0
    }

    pub fn has_succeeded(&self, graph: &Graph) -> bool {
        (0..self.steps.len()).all(|step| self.is_done(graph, step))
    }

    /// The steps whose failure fails the run.
    pub fn failures(&self, graph: &Graph) -> impl Iterator<Item = usize> {
        self.marked(Mark::Failed).filter(|step| !graph.may_fail(*step))
    }

    /// A letter for each step, in upper case if the step was passed over.
    pub fn letters(&self) -> String {
        let letter = |entry: &StepEntry| {
            let letter = entry.mark.letter();
            if entry.is_passed_over { letter.to_ascii_uppercase() } else { letter }
        };
        self.steps.iter().map(letter).collect()
    }

    /// Undoes [`letters`](Self::letters).
    pub fn read(graph: &Graph, letters: &str, is_stopped: bool) -> Option<Self> {
        let read = |letter: char| {
            let mark = Mark::read(letter.to_ascii_lowercase())?;
            Some(StepEntry { mark, is_passed_over: letter.is_ascii_uppercase(), unmet: None })
        };
        let steps = letters.chars().map(read).collect::<Option<Vec<_>>>();
        let steps = steps.filter(|steps| steps.len() == graph.steps())?;
        let active = steps.iter().filter(|entry| entry.mark == Mark::Active).count();
        Some(Self { steps, active, is_stopped })
    }

    /// Whether a step has ended in a way that lets the run go on.
    fn is_done(&self, graph: &Graph, step: usize) -> bool {
        match self.mark(step) {
            Mark::Succeeded | Mark::NotTaken => true,
            Mark::Failed => graph.may_fail(step),
            _ => false,
        }
    }

    fn count_unmet(&self, graph: &Graph, step: usize) -> u16 {
        let is_unfinished =
            |earlier: &&usize| matches!(self.mark(**earlier), Mark::Pending | Mark::Active);
        graph.before(step).iter().filter(is_unfinished).count() as u16
    }

    /// Adds to `ready` the steps that were waiting only for `ended`.
    fn collect_ready(&mut self, graph: &Graph, ended: usize, ready: &mut Vec<usize>) {
        for &next in graph.next(ended) {
            if self.mark(next) == Mark::Pending {
                let counted = self.steps[next].unmet;
                let unmet =
                    counted.map_or_else(|| self.count_unmet(graph, next), |count| count - 1);
                self.steps[next].unmet = Some(unmet);
                ready.extend((unmet == 0).then_some(next));
            }
        }
    }

    fn decide(&mut self, graph: &Graph, mut ready: Vec<usize>, changes: &mut StepChanges) {
        for decided in 0.. {
            let Some(&step) = ready.get(decided) else { break };
            let before = graph.before(step);
            let is_reached = before.is_empty()
                || before.iter().any(|earlier| self.mark(*earlier) != Mark::NotTaken);
            self.steps[step].mark = match () {
                () if before.iter().any(|earlier| !self.is_done(graph, *earlier)) => Mark::Blocked,
                () if self.steps[step].is_passed_over || !is_reached => Mark::NotTaken,
                () => Mark::Active,
            };
            if self.mark(step) == Mark::Active {
                self.active += 1;
                changes.released.push(step);
            } else {
                changes.skipped.push(step);
                self.collect_ready(graph, step, &mut ready);
            }
        }
    }
}
