//! What the children reported, over all repeats.

use std::collections::BTreeMap;
use std::process::ExitStatus;

use crate::cli::Case;
use crate::report::{Line, Measure};
use crate::workload::Workload;

#[derive(Default)]
pub struct Results {
    lines: BTreeMap<Case, Vec<Line>>,
    has_failure: bool,
}

impl Results {
    pub fn add(&mut self, case: Case, line: Line) {
        self.lines.entry(case).or_default().push(line);
    }

    pub fn add_failure(&mut self, case: Case, status: ExitStatus) {
        self.add(case, Line::Note(format!("failed ({status})")));
        self.has_failure = true;
    }

    pub fn has_failure(&self) -> bool {
        self.has_failure
    }

    /// By size, and then by engine.
    pub fn cases(&self, workload: Workload) -> Vec<Case> {
        self.lines.keys().copied().filter(|case| case.workload == workload).collect()
    }

    pub fn median(&self, case: Case, measure: Measure) -> Option<f64> {
        let values = self.lines.get(&case)?.iter().filter_map(|line| match line {
            Line::Figure(of, value) if *of == measure => Some(*value),
            _ => None,
        });
        bench_common::median(values)
    }

    pub fn ratio(&self, case: Case, base: Case, measure: Measure) -> Option<f64> {
        let ratio = self.median(case, measure)? / self.median(base, measure)?;
        ratio.is_finite().then_some(ratio)
    }

    pub fn notes(&self, case: Case) -> Vec<&str> {
        let notes = self.lines.get(&case).into_iter().flatten().filter_map(|line| match line {
            Line::Note(note) => Some(note.as_str()),
            Line::Figure(..) => None,
        });
        notes.collect()
    }
}
