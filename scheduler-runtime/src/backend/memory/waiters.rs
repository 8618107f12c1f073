//! The callers who wait for runs to end.

use std::cell::RefCell;
use std::collections::BTreeMap;

use smallvec::SmallVec;

use crate::environment::ReplySender;
use crate::model::run::FinishedRun;

/// Those who wait for one run. Dropping this tells them that the run is lost.
#[derive(Default)]
pub(crate) struct Waiters(SmallVec<[ReplySender; 1]>);

/// Those who wait for a job's runs, by the runs' numbers. The rules lend a job's record out only for
/// reading when they report an end, hence the cell.
#[derive(Default)]
pub(crate) struct WaitersByRun(RefCell<BTreeMap<u64, Waiters>>);

impl Waiters {
    pub fn push(&mut self, reply: ReplySender) {
        // Callers who have given up would otherwise pile up for as long as the run waits. Leaving
        // room for as many again keeps the sweeps rare.
        if self.0.len() == self.0.capacity() {
            self.0.retain(|reply| !reply.is_closed());
            self.0.reserve(self.0.len());
        }
        self.0.push(reply);
    }

    pub fn answer(self, run: &FinishedRun) {
        for reply in self.0.into_iter().filter(|reply| !reply.is_closed()) {
            _ = reply.send(run.clone());
        }
    }
}

impl WaitersByRun {
    pub fn push(&mut self, number: u64, reply: ReplySender) {
        self.0.get_mut().entry(number).or_default().push(reply);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    pub fn take(&self, number: u64) -> Option<Waiters> {
        self.0.borrow_mut().remove(&number)
    }
}
