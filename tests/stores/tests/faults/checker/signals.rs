//! The rules for signals. Each call has a value of its own, so a step's output shows which one counted.

use std::collections::BTreeMap;

use scheduler_store_tests::protocol::{Entry, Fact, Reply, Slot, Verdict};

use super::Evidence;
use super::rules::name;

#[derive(Default)]
pub struct Signals {
    /// By step and value. A call that got no reply may or may not have counted.
    sent: BTreeMap<(Slot, String), Option<Reply>>,
    /// How the steps that waited had ended, according to those after them.
    followed: Vec<(Slot, Verdict)>,
}

impl Signals {
    pub fn of(log: &[Entry]) -> Self {
        let mut own = Self::default();
        for entry in log {
            match entry.fact.clone() {
                Fact::Signal { step, value, reply } => _ = own.sent.insert((step, value), reply),
                Fact::Followed(step, verdict) => own.followed.push((step, verdict)),
                _ => {}
            }
        }
        own
    }

    pub fn count(&self, reply: Reply) -> usize {
        self.sent.values().filter(|own| **own == Some(reply)).count()
    }
}

impl Evidence {
    /// A step that is skipped has no use for its signal. One that has yet to end keeps its run outstanding.
    pub(super) fn lost_signals(&self) -> Vec<String> {
        let (ends, mut found) = (self.wait_ends(), Vec::new());
        for ((step, value), reply) in &self.signals.sent {
            let own = Verdict::Signalled(value.clone());
            let ends = ends.get(step).filter(|ends| !ends.contains(&&own));
            if let (Some(Reply::Acknowledged), Some(ends)) = (reply, ends) {
                found.push(format!("{} was sent {value}, and ended as {ends:?}", name(step)));
            }
        }
        found
    }

    pub(super) fn double_wait_ends(&self) -> Vec<String> {
        let doubles = self.wait_ends().into_iter().filter(|(_, ends)| ends.len() > 1);
        doubles.map(|(step, ends)| format!("{} ended as each of {ends:?}", name(step))).collect()
    }

    pub(super) fn counted_refusals(&self) -> Vec<String> {
        let mut found = Vec::new();
        for (step, ends) in self.wait_ends() {
            for end in ends {
                let Verdict::Signalled(value) = end else { continue };
                let why = match self.signals.sent.get(&(step.clone(), value.clone())) {
                    Some(None | Some(Reply::Acknowledged)) => continue,
                    Some(Some(refusal)) => format!("was refused as {refusal:?}"),
                    None => "was never sent to it".into(),
                };
                found.push(format!("{} ended with {value}, which {why}", name(step)));
            }
        }
        found
    }

    /// The different ends that the store, the events and the later steps give to each step that waited.
    pub(super) fn wait_ends(&self) -> BTreeMap<&Slot, Vec<&Verdict>> {
        let stored = self.steps.iter().map(|record| (&record.run.slot, &record.verdict));
        let told = self.finished.iter().map(|(_, run, verdict)| (&run.slot, verdict));
        let waited = stored.chain(told).filter(|(slot, verdict)| {
            slot.step.is_some() && matches!(verdict, Verdict::Signalled(_) | Verdict::TimedOut)
        });
        let followed = self.signals.followed.iter().map(|(slot, verdict)| (slot, verdict));
        let mut ends = BTreeMap::<_, Vec<_>>::new();
        for (slot, verdict) in waited.chain(followed) {
            let own = ends.entry(slot).or_default();
            if !own.contains(&verdict) {
                own.push(verdict);
            }
        }
        ends
    }
}
