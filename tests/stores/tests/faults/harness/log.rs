use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use scheduler_store_tests::protocol::{Ending, Entry, Fact, Run, Time};

/// What a cluster's nodes have logged. Each node's entries are in order, but one node's may arrive
/// later than another's.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<Entry>>>);

/// One call of a handler.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub node: String,
    pub run: Run,
    pub fence: u64,
    pub number: u32,
    pub note: String,
    /// The steps that it waits for.
    pub after: Vec<String>,
    /// The fan-out that it waits for.
    pub reduces: Option<String>,
    pub started: Time,
    /// Absent while it is going, or if its node was killed.
    pub end: Option<(Time, Ending)>,
}

impl Log {
    pub fn push(&self, entry: Entry) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(entry);
    }

    pub fn read<T>(&self, read: impl FnOnce(&[Entry]) -> T) -> T {
        read(&self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Attempt {
    pub fn ending(&self) -> Option<&Ending> {
        self.end.as_ref().map(|(_, ending)| ending)
    }

    pub fn ended_by(&self, time: Time) -> bool {
        self.end.as_ref().is_some_and(|(ended, _)| *ended <= time)
    }
}

/// In order of fence, which for any one job is the order in which its leases were given.
pub fn attempts(log: &[Entry]) -> Vec<Attempt> {
    let (mut attempts, mut positions) = (Vec::new(), HashMap::new());
    for Entry { node, at, fact } in log {
        match fact {
            Fact::Start { run, fence, attempt, note, after, reduces } => {
                positions.insert((node, fence), attempts.len());
                attempts.push(Attempt {
                    node: node.clone(),
                    run: run.clone(),
                    fence: *fence,
                    number: *attempt,
                    note: note.clone(),
                    after: after.clone(),
                    reduces: reduces.clone(),
                    started: *at,
                    end: None,
                });
            }
            Fact::End { fence, ending } => {
                attempts[positions[&(node, fence)]].end = Some((*at, ending.clone()));
            }
            _ => {}
        }
    }
    attempts.sort_by_key(|attempt| attempt.fence);
    attempts
}
