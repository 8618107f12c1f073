//! What a child tells its parent.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    DeliveredPercent,
    P50Ms,
    P99Ms,
    MaxMs,
    CpuUsPerFiring,
    BytesPerJob,
    RegistrationMs,
    RegistrationNsPerJob,
    HostP50Ms,
    HostP99Ms,
    HostMaxMs,
    AddNs,
    RemoveNs,
    PauseNs,
    IdleCpuPercent,
    /// For the typical expression at this position.
    NextNs(usize),
    NextMeanNs,
}

/// A line of a child's output. Each is printed once known, so a child that is killed loses none.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Line {
    Figure(Measure, f64),
    /// Why figures are missing.
    Note(String),
}

pub fn figure(measure: Measure, value: f64) {
    if value.is_finite() {
        print(&Line::Figure(measure, value));
    }
}

pub fn note(text: String) {
    print(&Line::Note(text));
}

fn print(line: &Line) {
    println!("{}", serde_json::to_string(line).expect("a line is plain data"));
}
