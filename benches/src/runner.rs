//! The parent process, which runs the children one after another.

use std::io;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::cli::{Case, Selection, Timing};
use crate::report::Line;
use crate::results::Results;
use crate::workload::Workload;

pub fn run(selection: &Selection, timing: Timing) -> Result<Results> {
    let cases = cases(selection);
    ensure!(!cases.is_empty(), "none of these engines runs any of these workloads");
    let mut results = Results::default();
    for (done, &case) in cases.iter().enumerate() {
        eprintln!("[{}/{}] {case}", done + 1, cases.len());
        run_child(case, timing, &mut results)?;
    }
    Ok(results)
}

/// Engines take turns within the repeats, so that a change in the machine's load falls on all.
fn cases(selection: &Selection) -> Vec<Case> {
    let mut cases = Vec::new();
    for workload in chosen(Workload::value_variants(), &selection.workloads) {
        let is_resized = workload.has_jobs() && !selection.sizes.is_empty();
        for &jobs in if is_resized { &selection.sizes } else { workload.sizes() } {
            for _ in 0..selection.repeats {
                let engines = chosen(workload.engines(), &selection.engines);
                cases.extend(engines.map(|engine| Case { workload, jobs, engine }));
            }
        }
    }
    cases
}

/// Asking for none means all.
fn chosen<T: Copy + PartialEq>(all: &[T], wanted: &[T]) -> impl Iterator<Item = T> {
    all.iter().copied().filter(|item| wanted.is_empty() || wanted.contains(item))
}

fn run_child(case: Case, timing: Timing, results: &mut Results) -> Result<()> {
    let mut child = Command::new(std::env::current_exe()?)
        .arg("child")
        .args(case.arguments())
        .args(timing.arguments())
        .stdout(Stdio::piped())
        .spawn()
        .context("can't start a child")?;
    let stdout = child.stdout.take().context("the child has no output")?;
    let (sender, closed) = mpsc::channel();
    let reader = thread::spawn(move || {
        let output = io::read_to_string(stdout);
        _ = sender.send(());
        output
    });
    let is_overdue = closed.recv_timeout(timing.deadline()).is_err();
    if is_overdue {
        child.kill()?;
    }
    let status = child.wait()?;

    for line in reader.join().expect("reading doesn't panic")?.lines() {
        results.add(case, serde_json::from_str(line).with_context(|| format!("bad line {line}"))?);
    }
    if is_overdue {
        let note = format!("didn't finish in {} s", timing.deadline().as_secs());
        results.add(case, Line::Note(note));
    } else if !status.success() {
        results.add_failure(case, status);
    }
    Ok(())
}
