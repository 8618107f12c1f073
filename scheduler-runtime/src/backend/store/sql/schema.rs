//! The version of the tables, and the migrations between versions.

use std::time::Duration;

use smol_str::SmolStr;

use super::Store;
use super::fences;
use super::locking::JobRow;
use super::session::{Access, Session};
use crate::model::error::Error;

/// The number of migrations.
pub(super) const VERSION: i64 = 2;

pub(super) const OLDEST_READER: &str = "SELECT oldest_reader FROM scheduler_format";

/// A statement that fails if the tables are too new for this release.
pub(super) fn format_guard() -> String {
    format!(
        "SELECT CAST('this scheduler is too old for format ' || oldest_reader AS integer)
         FROM scheduler_format WHERE oldest_reader > {VERSION}"
    )
}

impl Store {
    /// Begins a transaction that no other migration runs beside. It has no time limit, as building an
    /// index takes as long as the table is large.
    pub(crate) async fn begin_migration(&self) -> Result<Session<'_>, Error> {
        let mut session = self.begin_unchecked(Access::Write).await?;
        session.timeout = Duration::MAX;
        session.limit_waits(Duration::ZERO);
        // A server applies the new limit from the next round trip.
        session.send().await?;
        if let Some(lock) = session.dialect().migration_lock {
            session.queue(lock.into(), session.no_params());
        }
        Ok(session)
    }
}

/// Applies the missing migrations, and returns whether there were any. If there are none, it
/// needs no right to create tables.
pub(crate) async fn migrate(session: &mut Session<'_>) -> Result<bool, Error> {
    let version = version(session).await?;
    let advice =
        "the scheduler's tables need an upgrade, which `scheduler migrate` can make as their owner";
    for migration in session.dialect().migrations.into_iter().skip(version as usize) {
        let result = session.run_plain(migration).await;
        result.map_err(|error| if version == 0 { error } else { error.adding(advice) })?;
    }
    fences::lift(session);
    Ok(version < VERSION)
}

/// The namespace and the id of the last job that an upgrade has visited, unless it is complete.
pub(crate) async fn upgraded_to(
    session: &mut Session<'_>,
) -> Result<Option<(SmolStr, SmolStr)>, Error> {
    let row = session.run_plain("SELECT upgraded_to FROM scheduler_format").await?.only()?;
    row.lossy(0)?.map(|_| row.json(0)).transpose()
}

/// Locks the jobs that may have runs in their rows, among the next `limit` of one namespace after
/// `after`, and makes that namespace the session's. Also returns where the next call is to begin.
pub(crate) async fn lock_for_upgrade(
    session: &mut Session<'_>,
    (namespace, after): (SmolStr, SmolStr),
    limit: usize,
) -> Result<(Vec<JobRow>, Option<(SmolStr, SmolStr)>), Error> {
    session.namespace = namespace;
    let mut params = session.params();
    let range = format!("j.namespace = $1 AND j.id > {}", params.text(&after));
    let sql = format!(
        "SELECT max(id), (SELECT min(namespace) FROM scheduler_jobs WHERE namespace > $1)
         FROM (SELECT id FROM scheduler_jobs j WHERE {range} ORDER BY id LIMIT {}) page",
        limit * 16
    );
    let page = session.run(sql, params.clone()).await?.only()?;
    // An id that isn't UTF-8 reads as another, which may sort before it.
    let Some(last) = page.maybe_text::<SmolStr>(0)?.filter(|last| *last > after) else {
        return Ok((Vec::new(), page.maybe_text(1)?.map(|next| (next, SmolStr::default()))));
    };
    let sql = format!(
        "SELECT {} FROM scheduler_jobs j
         WHERE {range} AND j.id <= {} AND (j.phase IN ('waiting', 'running', 'removed') OR j.id || '' < ' ')
         ORDER BY j.id LIMIT {limit} {}",
        JobRow::columns(session.dialect()),
        params.text(&last),
        (session.dialect().row_lock)("FOR UPDATE")
    );
    let mut rows = JobRow::read_all(session.run(sql, params).await?)?;
    let is_whole = rows.len() < limit;
    let is_whole = session.fetch_within_budget(&mut rows).await? && is_whole;
    let last = rows.last().filter(|_| !is_whole).map_or(last, |row| row.id.clone());
    Ok((rows, Some((session.namespace.clone(), last))))
}

pub(crate) fn set_upgraded_to(session: &mut Session<'_>, job: Option<&(SmolStr, SmolStr)>) {
    let mut params = session.no_params();
    let json = |job| serde_json::to_string(job).unwrap_or_default();
    let value = job.map_or("NULL".into(), |job| params.text(&json(job)));
    session.queue(format!("UPDATE scheduler_format SET upgraded_to = {value}"), params);
}

/// Refuses a role that lacks a privilege which a node needs, and says how to grant it.
pub(crate) async fn check_rights(session: &mut Session<'_>) -> Result<(), Error> {
    let Some(sql) = session.dialect().missing_grants else { return Ok(()) };
    match session.run_plain(sql).await?.map::<String, Vec<_>>(|row| row.text(0))?.join(" ") {
        grants if grants.is_empty() => Ok(()),
        grants => Err(session.store.failure(&format!(
            "permission denied for what a node has to do; as the tables' owner, run: {grants}"
        ))),
    }
}

/// Deletes planner statistics that would lead to table scans.
pub(crate) async fn forget_statistics(session: &mut Session<'_>) -> Result<(), Error> {
    session.store.database.driver.forget_statistics(session).await
}

/// Returns 0 if there are no tables.
pub(super) async fn version(session: &mut Session<'_>) -> Result<i64, Error> {
    if session.run_plain(session.dialect().has_tables).await?.is_empty() {
        return Ok(0);
    }
    let query = "SELECT version, oldest_reader FROM scheduler_format";
    let format = session.run_plain(query).await?.only()?;
    check_format(format.int(1)?)?;
    format.int(0)
}

/// Refuses tables that a later release has made incompatible with this one.
pub(super) fn check_format(oldest_reader: i64) -> Result<(), Error> {
    if oldest_reader <= VERSION {
        return Ok(());
    }
    Err(Error::store(format!(
        "the store's tables need a scheduler that knows format {oldest_reader}, and this one knows \
         format {VERSION}; upgrade it"
    )))
}
