//! Reads jobs without locking them.

use super::queue::ANY_NODE;
use smol_str::SmolStr;

use super::locking::{JobRow, WAKE_AT, listed_from};
use super::nodes::live_registrations;
use super::row::Row;
use super::session::Session;
use super::statement::Params;
use super::writing::Phase;
use crate::model::error::Error;
use crate::model::filter::JobFilter;
use crate::model::info::JobState;

/// A job's row, with facts about it from the other tables.
pub(crate) struct Listed {
    pub row: JobRow,
    pub handler: Option<SmolStr>,
    pub is_shared_pause: bool,
    pub is_orphaned: bool,
}

/// The columns of a source's job that a poll compares.
pub(crate) struct Followed {
    pub id: SmolStr,
    pub version: i64,
    pub template_hash: i64,
    pub is_removed: bool,
    pub is_unmarked: bool,
}

/// The subqueries don't mention the job, so they are run once and not for each row.
const IS_SHARED_PAUSE: &str = "(
    EXISTS (SELECT 1 FROM scheduler_pauses WHERE namespace = $1 AND group_name = '' AND lifted_at IS NULL)
    OR (j.group_name IS NOT NULL AND j.group_name IN (
        SELECT group_name FROM scheduler_pauses WHERE namespace = $1 AND lifted_at IS NULL)))";

/// These alerts are indexed, so the test reads only the rows that have one.
const IS_FAILING: &str = "j.alert IN ('failing', 'unmarked')
    AND (j.alert = 'failing' OR j.is_failing = 1)";

impl Session<'_> {
    pub async fn find_jobs(&mut self, ids: &[SmolStr]) -> Result<Vec<Listed>, Error> {
        let mut params = self.params();
        let condition = format!("j.id {}", params.one_of(ids));
        self.select("", &condition, ids.len(), params).await
    }

    /// A page of a source's jobs by id. It includes removed jobs whose plan has yet to be marked.
    pub async fn followed_jobs(
        &mut self,
        source: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<Followed>, Error> {
        let mut params = self.params();
        // `0` is the character after `/`.
        let (first, end) = (format!("{source}/"), format!("{source}0"));
        let sql = format!(
            "SELECT id, object_version, recipe, phase, alert FROM scheduler_jobs
             WHERE namespace = $1 AND id > {} AND id < {} AND object_version IS NOT NULL
               AND (phase <> 'removed' OR alert = 'unmarked')
             ORDER BY id LIMIT {limit}",
            params.text(after.max(&first)),
            params.text(&end),
        );
        self.run(sql, params).await?.map(|row| {
            Ok(Followed {
                id: row.text(0)?,
                version: row.int(1)?,
                template_hash: row.maybe_int(2)?.unwrap_or_default(),
                is_removed: row.lossy(3)?.as_deref() == Some("removed"),
                is_unmarked: row.lossy(4)?.as_deref() == Some("unmarked"),
            })
        })
    }

    /// Counts the jobs that match `filter` on all pages, except those in `hidden`.
    pub async fn count_jobs(
        &mut self,
        filter: &JobFilter,
        hidden: &[SmolStr],
    ) -> Result<usize, Error> {
        let mut params = self.params();
        let sql = format!(
            "SELECT count(*) FROM scheduler_jobs j {}
             WHERE j.namespace = $1 AND j.phase <> 'removed' AND {}",
            self.index_for(filter),
            self.condition(filter, "", hidden, &mut params)
        );
        Ok(self.run(sql, params).await?.only()?.int(0)? as usize)
    }

    pub async fn list_jobs(
        &mut self,
        filter: &JobFilter,
        hidden: &[SmolStr],
        limit: usize,
    ) -> Result<Vec<Listed>, Error> {
        let mut params = self.params();
        let after = filter.after.as_deref().unwrap_or_default();
        let condition = self.condition(filter, after, hidden, &mut params);
        self.select(&self.index_for(filter), &condition, limit, params).await
    }

    fn index_for(&self, filter: &JobFilter) -> String {
        match filter {
            JobFilter { is_failing: true, .. } => {
                (self.dialect().index_hint)("scheduler_jobs_alert")
            }
            JobFilter { group: Some(_), .. } => (self.dialect().index_hint)("scheduler_jobs_group"),
            _ => String::new(),
        }
    }

    async fn select(
        &mut self,
        index: &str,
        condition: &str,
        limit: usize,
        params: Params,
    ) -> Result<Vec<Listed>, Error> {
        let flag = |test: &str| format!("CAST(CASE WHEN {test} THEN 1 ELSE 0 END AS bigint)");
        let sql = format!(
            "SELECT {}, j.handler, {}, {} FROM scheduler_jobs j {index}
             WHERE j.namespace = $1 AND j.phase <> 'removed' AND {condition}
             ORDER BY j.id LIMIT {limit}",
            JobRow::columns_up_to(self.dialect(), i32::MAX as usize),
            flag(IS_SHARED_PAUSE),
            flag(&self.is_orphaned()),
        );
        let read = |row: Row| {
            Ok(Listed {
                handler: row.maybe_text(JobRow::WIDTH)?,
                is_shared_pause: row.int(JobRow::WIDTH + 1)? == 1,
                is_orphaned: row.int(JobRow::WIDTH + 2)? == 1,
                row: JobRow::read(row)?,
            })
        };
        self.run(sql, params).await?.0.into_iter().map(read).collect()
    }

    /// The SQL test for an orphaned job. A finished dynamic job needs no node, so it is never one.
    pub(super) fn is_orphaned(&self) -> String {
        let registrations = live_registrations("j.namespace", "j.id", &self.now_sql());
        format!("(j.route = '' AND j.finished_at IS NULL AND NOT EXISTS ({registrations}))")
    }

    fn condition(
        &self,
        filter: &JobFilter,
        after: &str,
        hidden: &[SmolStr],
        params: &mut Params,
    ) -> String {
        let mut tests = vec![listed_from(&filter.prefix, after, params)];
        if !hidden.is_empty() {
            tests.push(format!("NOT (j.id {})", params.one_of(hidden)));
        }
        if let Some(group) = &filter.group {
            tests.push(format!("j.group_name = {}", params.text(group)));
        }
        if let Some(handler) = &filter.handler {
            tests.push(format!("j.handler = {}", params.text(handler)));
        }
        if !filter.prefix.is_empty() {
            // This is above every id with the prefix, as no id can hold 64 four-byte characters.
            let last = format!("{}{}", filter.prefix, char::MAX.to_string().repeat(64));
            tests.push(format!("j.id <= {}", params.text(&last)));
        }
        if !filter.search.is_empty() {
            let (find, text) = (self.dialect().strpos, params.text(&filter.search));
            tests.push(format!("{find}(COALESCE(j.folded_id, lower(j.id)), {text}) > 0"));
        }
        if filter.is_failing {
            tests.push(IS_FAILING.into());
        }
        if let Some(limit) = filter.due_before {
            // A running job counts only once it is late, or has a lease that has run out.
            let (limit, now) = (params.int(limit), self.now_sql());
            tests.push(format!(
                "((j.wake_at < {limit} AND {WAKE_AT} < {limit} AND (j.phase <> 'running' OR {WAKE_AT} <= {now}))
                  OR j.job_key IN (
                    SELECT q.job_key FROM scheduler_queue q
                    WHERE q.namespace = $1 AND q.route = {} AND q.wake_at < {limit} AND q.wake_at <= {now}))
                 AND NOT {}",
                params.text(ANY_NODE),
                self.is_orphaned()
            ));
        }
        tests.extend(filter.state.map(|state| self.is_in(state)));
        tests.join(" AND ")
    }

    /// The SQL test for a state. Where several apply, it follows [`JobState`]'s precedence.
    fn is_in(&self, state: JobState) -> String {
        let (orphaned, paused) =
            (self.is_orphaned(), format!("(j.is_paused = 1 OR {IS_SHARED_PAUSE})"));
        let is = |state| format!("j.phase = '{}'", Phase::Active(state).word());
        let is_due = format!(
            "({} AND COALESCE(j.wake_at <= {}, false))",
            is(JobState::Scheduled),
            self.now_sql()
        );
        let phase = match state {
            JobState::Unreadable => return "j.phase = 'unreadable'".to_owned(),
            JobState::Orphaned => return format!("j.phase <> 'unreadable' AND {orphaned}"),
            JobState::Paused => {
                return format!("j.phase <> 'unreadable' AND {paused} AND NOT {orphaned}");
            }
            JobState::Waiting => format!("({} OR {is_due})", is(state)),
            JobState::Scheduled => format!("{} AND NOT {is_due}", is(state)),
            JobState::Running | JobState::OnRequest | JobState::Finished => is(state),
        };
        format!("{phase} AND NOT {paused} AND NOT {orphaned}")
    }
}
