//! What has been used of a store's limits, as one transaction sees it.
//!
//! A limit over the cluster is counted from the store's leases and starts. One that is per node is counted
//! by the node's own limiter, together with the runs in its memory.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use scheduler_core::Limit;
use scheduler_core::internal::{LimitKey, LimitKeys, Micros, Room, Starts, Usage};
use smol_str::SmolStr;

use super::StoreNode;
use super::calls::limits::take_in;
use super::sql::limits::{self, Leased, StoredLimits};
use super::sql::session::{Pending, Session};
use crate::environment::limiter::{Limiter, Permit};
use crate::model::error::Error;
use crate::model::node::NodeId;

pub(crate) struct LimitUsage {
    limits: HashMap<SmolStr, Limit>,
    cluster: HashMap<LimitKey, Usage>,
    /// For the limits that are per node, the leases of each node.
    nodes: HashMap<LimitKey, HashMap<NodeId, u32>>,
    /// The keys whose starts have been read, and those that have had more since.
    read: HashSet<LimitKey>,
    started: HashSet<LimitKey>,
    limiter: Arc<Limiter>,
    /// The database's time.
    pub now: Micros,
}

/// The statements that a [`LimitUsage`] is made from.
pub(crate) struct AskedUsage(
    Pending<StoredLimits>,
    Pending<Vec<Leased>>,
    Pending<Vec<(LimitKey, Starts)>>,
);

impl AskedUsage {
    pub async fn get(
        self,
        node: &StoreNode,
        session: &mut Session<'_>,
        now: Micros,
    ) -> Result<LimitUsage, Error> {
        let stored = session.get(self.0).await?;
        take_in(node, &stored);
        let limits = stored.limits.into_iter().map(|limit| (limit.name().into(), limit)).collect();
        let ((cluster, nodes, read, started), limiter) =
            (Default::default(), Arc::clone(&node.engine.limiter));
        let mut usage = LimitUsage { limits, cluster, nodes, read, started, limiter, now };
        for Leased { limits, node, count } in session.get(self.1).await? {
            for key in limits.iter() {
                match usage.is_per_node(key) {
                    true => {
                        *usage.nodes.entry(key.clone()).or_default().entry(node).or_default() +=
                            count
                    }
                    false => usage.cluster.entry(key.clone()).or_default().running += count,
                }
            }
        }
        usage.add_starts(session.get(self.2).await?);
        Ok(usage)
    }
}

impl LimitUsage {
    /// The starts under a key aren't known until [`ask_starts`](Self::ask_starts) has been given it.
    pub fn ask(session: &mut Session<'_>) -> AskedUsage {
        AskedUsage(limits::read(session), limits::leased(session), limits::starts(session, None))
    }

    pub fn ask_starts<'a>(
        &mut self,
        session: &mut Session<'_>,
        keys: impl Iterator<Item = &'a LimitKey>,
    ) -> Pending<Vec<(LimitKey, Starts)>> {
        let mut keys =
            Vec::from_iter(keys.filter(|key| key.key.is_some() && self.has_shared_rate(key)));
        keys.retain(|key| self.read.insert((*key).clone()));
        limits::starts(session, Some(&keys))
    }

    pub fn add_starts(&mut self, starts: Vec<(LimitKey, Starts)>) {
        for (key, starts) in starts {
            self.cluster.entry(key).or_default().starts = starts;
        }
    }

    pub fn limit(&self, key: &LimitKey) -> Option<&Limit> {
        self.limits.get(&key.limit)
    }

    fn is_per_node(&self, key: &LimitKey) -> bool {
        self.limit(key).is_some_and(Limit::is_per_node)
    }

    /// Whether it has a rate that the nodes share.
    pub fn has_shared_rate(&self, key: &LimitKey) -> bool {
        self.limit(key).is_some_and(|limit| limit.max_rate().is_some() && !limit.is_per_node())
    }

    /// What this node may start. A limit that isn't known has no room.
    pub fn room(&self, key: &LimitKey) -> Room {
        match self.limit(key) {
            None => Room::Full,
            Some(limit) if limit.is_per_node() => {
                self.limiter.read(|waitlist, steady| match waitlist.room(key, steady) {
                    Room::From(at) => Room::From(self.now + (at - steady)),
                    room => room,
                })
            }
            Some(limit) => self.cluster.get(key).unwrap_or(&Usage::default()).room(limit, self.now),
        }
    }

    pub fn room_under<'a>(&self, keys: impl IntoIterator<Item = &'a LimitKey>) -> Room {
        keys.into_iter().fold(Room::UNLIMITED, |room, key| room.and(self.room(key)))
    }

    /// Whether it keeps a run from starting, here or on another node.
    pub fn holds_back(&self, key: &LimitKey) -> bool {
        let most = self.limit(key).and_then(Limit::max_concurrent).unwrap_or(u32::MAX);
        let mut nodes = self.nodes.get(key).into_iter().flat_map(HashMap::values);
        self.room(key).starts() == 0 || nodes.any(|count| *count >= most)
    }

    /// Counts a run that has been leased, and that will have started within `margin`. Returns its permit under
    /// the limits that are per node. It fails if a run in memory has just taken the last.
    pub fn start(&mut self, keys: &[LimitKey], margin: Micros) -> Result<Option<Permit>, ()> {
        let local = LimitKeys::from_iter(keys.iter().filter(|key| self.is_per_node(key)).cloned());
        for key in keys.iter().filter(|key| !local.contains(key)) {
            if let Some(limit) = self.limits.get(&key.limit) {
                self.cluster.entry(key.clone()).or_default().start(
                    limit,
                    self.now,
                    self.now + margin,
                );
                self.started.extend(limit.max_rate().map(|_| key.clone()));
            }
        }
        if local.is_empty() {
            return Ok(None);
        }
        let is_taken = self.limiter.change(|waitlist, now| {
            let has_room = waitlist.full_key(&local, now).is_none();
            has_room.then(|| waitlist.take_limits(&local, now, now + margin))
        });
        is_taken.map(|()| Some(self.limiter.permit(0, local))).ok_or(())
    }

    pub fn write(&self, session: &mut Session<'_>) {
        let starts = self.started.iter().filter_map(|key| {
            let starts = &self.cluster.get(key)?.starts;
            Some((key, starts, starts.expiry(self.limit(key)?)?))
        });
        limits::write_starts(session, starts);
    }
}
