//! Finding the lanes whose turn it is, and that have room.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::LaneClaim;
use crate::backend::store::BATCH;
use crate::backend::store::sql::lanes::{self, Class, LaneEntry, Turn};
use crate::backend::store::sql::session::Session;
use crate::model::error::Error;

/// How many entries are read at once from one class.
const PAGE: Range<usize> = 16..8 * BATCH;

/// A claim reads no further once it has met this many entries for lanes that it had seen already.
const MOST_REPEATS: usize = 4 * BATCH;

/// How many short runs a lane may give in one turn.
const RUNS_PER_TURN: u32 = 4;

impl LaneClaim<'_> {
    /// The entries of about `most` lanes that have room as far as is known, in turn. Lanes that have several
    /// entries are among them in any case, so that those are merged.
    pub(super) async fn find_lanes(
        &mut self,
        session: &mut Session<'_>,
        classes: &[Class],
        most: usize,
    ) -> Result<Vec<LaneEntry>, Error> {
        // For each class: how far it has been read, and how many more of its lanes could start a run.
        let mut open = HashMap::new();
        for class in classes {
            let room = self.room_of(class);
            if self.outcome.note(room) {
                open.insert(class.id, (Turn::FIRST, room.starts().min(most)));
            }
        }
        let wanted = open.values().map(|(_, wanted)| *wanted).max().unwrap_or(0);
        let mut page = wanted.min(most / open.len().max(1)).clamp(PAGE.start, PAGE.end);
        let (mut found, mut seen, mut full, mut repeats) =
            (Vec::new(), HashSet::new(), HashMap::new(), 0);
        while !open.is_empty() && found.len() < most && repeats < MOST_REPEATS {
            let from = Vec::from_iter(open.iter().map(|(class, (turn, _))| (*class, *turn)));
            let mut entries = lanes::due_entries(
                session,
                Some(self.node.identity.id),
                &from,
                self.usage.now,
                page,
            )
            .await?;
            entries.sort_unstable_by_key(|(_, entry)| entry.turn);
            let mut read = HashMap::<_, usize>::new();
            for (class, entry) in entries {
                let Some((turn, wanted)) = open.get_mut(&class) else { continue };
                *turn = entry.turn;
                *read.entry(class).or_default() += 1;
                if !seen.insert(entry.lane.name.clone()) {
                    repeats += 1;
                    found.extend(full.remove(&entry.lane.name));
                } else if !self.outcome.note(self.usage.room_under(entry.lane.lane.limits.iter())) {
                    full.insert(entry.lane.name.clone(), entry);
                } else if *wanted > 0 {
                    *wanted -= 1;
                    found.push(entry);
                } else {
                    self.outcome.has_more = true;
                }
            }
            open.retain(|class, _| read.get(class) == Some(&page));
            self.outcome.has_more |= open.values().any(|(_, wanted)| *wanted == 0);
            open.retain(|_, (_, wanted)| *wanted > 0);
            page = PAGE.end.min(page * 2);
        }
        self.outcome.has_more |= !open.is_empty() || found.len() > most;
        self.outcome.has_changes |= self.is_locked && repeats > 0;
        found.sort_unstable_by_key(|entry| entry.turn);
        Ok(found)
    }

    /// A turn costs about as much as a run. In a large claim of runs that are known to be short, nobody waits
    /// long for another's turn, so a lane gives several runs in one.
    pub(super) fn runs_per_turn(&self, classes: &[Class], most: usize) -> usize {
        let of_class = |Class { example, .. }: &Class| {
            let are_short =
                self.node.sharing.short_runs(self.node.route_of(&example.handler)) >= most as i64;
            let bounds =
                example.limits.iter().filter_map(|key| self.usage.limit(key)?.max_concurrent());
            if are_short { bounds.fold(RUNS_PER_TURN, u32::min) as usize } else { 1 }
        };
        classes.iter().map(of_class).min().filter(|_| most >= BATCH / 4).unwrap_or(1).max(1)
    }
}
