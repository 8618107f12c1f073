//! Bringing a store's tables up to this release's format.
//!
//! One transaction changes the tables, which stops the nodes of format 1. Their runs are then moved out
//! of their jobs' rows in batches, each of which records how far it got. So an upgrade can be killed at
//! any point, and any number of nodes can share the work. None starts before it is complete.

pub(super) mod format_1;

use scheduler_core::Zone;
use tokio::time::Instant;

use super::BATCH;
use super::job::StoredJob;
use super::sql::Store;
use super::sql::locking::SEPARATOR;
use super::sql::queue::RunWrite;
use super::sql::writing::Write;
use super::transaction::Changes;
use super::transaction::effects::Reader;
use crate::backend::store::sql::schema;
use crate::model::error::Error;

/// A stored trigger names its zone. A row that can't be read is left for a node to set aside.
const READER: Reader = Reader { zone: Zone::UTC, is_heard: false, is_client: true };

/// Returns whether there was anything to do.
pub(super) async fn upgrade(store: &Store) -> Result<bool, Error> {
    let mut has_changed = false;
    loop {
        let (mut session, began) = (store.begin_migration().await?, Instant::now());
        let was_migrated = schema::migrate(&mut session).await?;
        let position = schema::upgraded_to(&mut session).await?;
        has_changed |= was_migrated || position.is_some();
        let Some(position) = position else { return session.commit().await.map(|()| has_changed) };

        let (rows, next) = schema::lock_for_upgrade(&mut session, position, BATCH).await?;
        let context = session.read_clock();
        let (now, mut changes) = (session.get(context).await?.now, Changes::default());
        let mut steps = Vec::new();
        for row in rows {
            if row.id.starts_with(SEPARATOR) {
                let run = format_1::step(&row, now).map(RunWrite::Insert);
                run.into_iter().for_each(|write| changes.stage_row(write, now));
                steps.push(Write::Delete(row.place));
            } else {
                changes.stage(StoredJob::of_row(READER, row, &[], now));
            }
        }
        _ = session.write_jobs(steps);
        changes.write(&mut session);
        schema::set_upgraded_to(&mut session, next.as_ref());
        session.commit().await?;
        if next.is_none() {
            return Ok(true);
        }
        store.rest(began).await;
    }
}
