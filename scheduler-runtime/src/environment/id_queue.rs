//! Ids that wait for one of a few workers. An id waits once however often it is put in, and no two
//! workers have it at the same time.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct Queue {
    state: Mutex<State>,
    filled: Notify,
    emptied: Notify,
}

#[derive(Default)]
struct State {
    queue: VecDeque<SmolStr>,
    stages: HashMap<SmolStr, Stage>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Waiting,
    Taken,
    /// It was put in again after it was taken.
    Owed,
}

/// A worker's hold on an id.
pub(crate) struct Taken<'a> {
    pub id: SmolStr,
    queue: &'a Queue,
}

impl Queue {
    pub fn put(&self, id: SmolStr) {
        let State { queue, stages } = &mut *self.state.lock();
        match stages.entry(id) {
            Entry::Vacant(vacant) => {
                queue.push_back(vacant.key().clone());
                vacant.insert(Stage::Waiting);
                self.filled.notify_one();
            }
            Entry::Occupied(mut stage) if *stage.get() == Stage::Taken => {
                stage.insert(Stage::Owed);
            }
            Entry::Occupied(_) => {}
        }
    }

    /// Forgets the waiting ids if there are more than `most`, and returns whether it did.
    pub fn shed_above(&self, most: usize) -> bool {
        let State { queue, stages } = &mut *self.state.lock();
        let is_full = queue.len() > most;
        if is_full {
            queue.drain(..).for_each(|id| _ = stages.remove(&id));
        }
        is_full
    }

    pub async fn take(&self) -> Taken<'_> {
        loop {
            if let Some(id) = self.pop() {
                return Taken { id, queue: self };
            }
            self.filled.notified().await;
        }
    }

    fn pop(&self) -> Option<SmolStr> {
        let mut state = self.state.lock();
        let id = state.queue.pop_front()?;
        state.stages.insert(id.clone(), Stage::Taken);
        if !state.queue.is_empty() {
            self.filled.notify_one();
        }
        Some(id)
    }

    /// Waits until no id is waiting or taken.
    pub async fn idle(&self) {
        while !self.state.lock().stages.is_empty() {
            self.emptied.notified().await;
        }
    }
}

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        let State { queue, stages } = &mut *self.queue.state.lock();
        if stages.remove(&self.id) == Some(Stage::Owed) {
            stages.insert(self.id.clone(), Stage::Waiting);
            queue.push_back(self.id.clone());
            self.queue.filled.notify_one();
        } else if stages.is_empty() {
            self.queue.emptied.notify_one();
        }
    }
}
