//! Where a claim looks first.

use std::collections::HashMap;

use scheduler_core::internal::Micros;
use smol_str::SmolStr;

use crate::backend::store::StoreNode;
use crate::backend::store::sql::locking::{Bookmark, OWN_ROUTE};

/// How long claims go on from their bookmarks, before they look for what has come in behind those.
const BOOKMARKS_KEPT: Micros = 250_000;

#[derive(Default)]
pub(super) struct Turns {
    /// The route that was served last. The next claim begins after it, so that one handler's backlog
    /// can't starve the others.
    served: SmolStr,
    /// How far claims have got in each route's backlog. Before that point lie rows that are leased or
    /// deleted, which would otherwise be passed over again and again.
    bookmarks: HashMap<SmolStr, Bookmark>,
    /// When the first of those claims began, on the monotonic clock.
    since: Micros,
}

impl Turns {
    /// The [routes](Self::routes) on which the node may find jobs.
    pub fn job_routes(&mut self, node: &StoreNode) -> Vec<(SmolStr, Bookmark)> {
        let mut routes = self.routes(node, Micros::MIN);
        let has_code = !node.registrations.lock().is_empty();
        routes.retain(|(route, _)| has_code || route != OWN_ROUTE);
        routes
    }

    /// The routes that the node serves now, in the order for the next claim. One without a bookmark is
    /// searched from the time `from`.
    pub fn routes(&mut self, node: &StoreNode, from: Micros) -> Vec<(SmolStr, Bookmark)> {
        let (all, now) = (&node.identity.routes, node.now().steady);
        if self.is_at_start() || now - self.since > BOOKMARKS_KEPT {
            (self.bookmarks, self.since) = (HashMap::new(), now);
        }
        let (earlier, later) = all.split_at(all.partition_point(|route| *route <= self.served));
        let open =
            later.iter().chain(earlier).filter(|route| !node.engine.sources.is_held_back(route));
        let start = |route| self.bookmarks.get(route).copied().unwrap_or(Bookmark::at(from));
        open.map(|route| (route.clone(), start(route))).collect()
    }

    /// Takes in a row that a claim has taken. They must come in the order in which they were found.
    pub fn mark(&mut self, route: &SmolStr, bookmark: Bookmark) {
        self.served.clone_from(route);
        self.bookmarks.insert(route.clone(), bookmark);
    }

    pub fn is_at_start(&self) -> bool {
        self.bookmarks.is_empty()
    }

    pub fn forget_bookmarks(&mut self) {
        self.bookmarks.clear();
    }
}
