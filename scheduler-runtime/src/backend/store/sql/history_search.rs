//! Finds and counts the runs in the history that a filter matches.

use std::collections::HashMap;

use smol_str::SmolStr;

use super::Store;
use super::history::{WIDTH, read, selection};
use super::locking::keep_within_budget;
use super::queue::{KEY, RunData};
use super::session::{Pending, Session};
use super::statement::Params;
use crate::model::error::Error;
use crate::model::history::{HistoryKey, RunRecord, history_key};
use crate::model::outcome::OutcomeKind;
use crate::model::run::RunId;
use crate::model::run_filter::{Counted, Period, RunFilter};

/// Tests that `h` is its run's last end, and that the run hasn't been queued again. `OFFSET` keeps each test a lookup.
const IS_OVER: &str = "NOT EXISTS (
        SELECT 1 FROM scheduler_runs l WHERE l.job_key = h.job_key AND l.number = h.number
          AND (l.ended_at + 0, l.retry) > (h.ended_at, h.retry) LIMIT 1 OFFSET 0)
    AND NOT EXISTS (
        SELECT 1 FROM scheduler_queue q WHERE q.job_key = h.job_key AND q.number = h.number LIMIT 1 OFFSET 0)";

const COUNT_OF_ENDS: &str =
    "(SELECT count(*) FROM scheduler_runs l WHERE l.job_key = r.job_key AND l.number = r.number)";

/// A run's last end, with what it takes to queue the run again.
pub(crate) struct LastEnd {
    pub record: RunRecord,
    /// How often the run has ended.
    pub ends: u64,
    pub definition: Option<SmolStr>,
    pub data: RunData,
}

impl Period {
    pub(super) fn tests(self, column: &str, params: &mut Params) -> Vec<String> {
        let bounds = [(">=", self.since), ("<", self.until)].into_iter();
        bounds
            .filter_map(|(test, at)| Some(format!("{column} {test} {}", params.int(at?))))
            .collect()
    }
}

/// Tests that the sort key of `h` is before or after `key`, in a way that an index on the time alone can serve.
fn beyond(test: char, (at, job, number): HistoryKey, params: &mut Params) -> String {
    let [at, job, number] = [at, job, number].map(|value| params.int(value));
    format!(
        "h.ended_at {test}= {at} AND (h.ended_at, h.job_key, h.number) {test} ({at}, {job}, {number})"
    )
}

fn is_match(filter: &RunFilter, counted: Counted, params: &mut Params) -> String {
    let mut tests = vec!["h.namespace = $1".to_owned()];
    for (column, wanted) in
        [("job_id", &filter.job), ("handler", &filter.handler), ("group_name", &filter.group)]
    {
        tests.extend(wanted.as_ref().map(|own| format!("h.{column} = {}", params.text(own))));
    }
    if !filter.outcomes.is_empty() {
        let mut words = Vec::from_iter(filter.outcomes.iter().map(|kind| kind.word()));
        words.extend(filter.outcomes.contains(&OutcomeKind::Skipped).then_some("vetoed"));
        tests.push(format!("h.outcome IN ('{}')", words.join("', '")));
        // This is the condition of an index.
        let is_short = !filter.outcomes.contains(&OutcomeKind::Succeeded);
        tests.extend(is_short.then(|| "h.outcome <> 'succeeded'".to_owned()));
    }
    tests.extend(filter.times.tests("h.ended_at", params));
    tests.extend(filter.before.map(|(at, run)| beyond('<', history_key(at, run), params)));
    tests.extend(
        (counted == Counted::Retryable).then(|| format!("h.parent_key IS NULL AND {IS_OVER}")),
    );
    tests.join(" AND ")
}

impl Store {
    /// Returns up to one run more than a page, so that the caller can tell if another page follows.
    pub(crate) async fn latest_runs(&self, filter: &RunFilter) -> Result<Vec<RunRecord>, Error> {
        let limit = filter.page_size()? + 1;
        let mut session = self.read().await?;
        let mut params = session.params();
        let sql = format!(
            "SELECT {} FROM scheduler_runs h WHERE {}
             ORDER BY ended_at DESC, job_key DESC, number DESC LIMIT {limit}",
            selection(),
            is_match(filter, Counted::All, &mut params)
        );
        let runs = session.run(sql, params).await?.map(read)?;
        session.commit().await.map(|()| runs)
    }
}

/// A run that a filter has picked for a retry.
pub(crate) struct Retryable {
    pub id: RunId,
    pub job_id: SmolStr,
    pub key: HistoryKey,
}

impl Session<'_> {
    pub async fn count_ends(
        &mut self,
        filter: &RunFilter,
        counted: Counted,
    ) -> Result<usize, Error> {
        let mut params = self.params();
        let sql = format!(
            "SELECT count(*) FROM scheduler_runs h WHERE {}",
            is_match(filter, counted, &mut params)
        );
        Ok(self.run(sql, params).await?.only()?.int(0)? as usize)
    }

    /// The first retryable runs to have ended after `after`, as far as their rows fit in a transaction.
    pub async fn retryable_runs(
        &mut self,
        filter: &RunFilter,
        after: Option<HistoryKey>,
        limit: usize,
    ) -> Result<Vec<Retryable>, Error> {
        let mut params = self.params();
        let after = after.map(|key| format!("AND {}", beyond('>', key, &mut params)));
        let size = ["data", "definition", "detail", "output"]
            .map(|own| format!("COALESCE(octet_length({own}), 0)"));
        let sql = format!(
            "SELECT job_key, number, job_id, ended_at, CAST({} AS bigint) FROM scheduler_runs h WHERE {} {}
             ORDER BY ended_at, job_key, number LIMIT {limit}",
            size.join(" + "),
            is_match(filter, Counted::Retryable, &mut params),
            after.unwrap_or_default()
        );
        let mut runs: Vec<_> = self.run(sql, params).await?.map(|row| {
            let id = row.run_id(0)?;
            Ok((
                Retryable { id, job_id: row.text(2)?, key: history_key(row.int(3)?, id) },
                row.int(4)? as usize,
            ))
        })?;
        keep_within_budget(&mut runs, |(_, bytes)| *bytes);
        Ok(runs.into_iter().map(|(run, _)| run).collect())
    }

    /// The last ends of those of these runs that haven't been queued again, in the order of those ends.
    pub async fn last_ends(&mut self, runs: &[RunId]) -> Result<Vec<LastEnd>, Error> {
        let mut params = self.params();
        let sql = format!(
            "SELECT {}, {COUNT_OF_ENDS}, h.definition, h.data FROM {} CROSS JOIN scheduler_runs h
             WHERE {} AND h.namespace || '' = $1 AND {IS_OVER} ORDER BY h.ended_at + 0, h.job_key, h.number",
            selection(),
            params.table(runs, &[KEY]),
            self.is_that_run("h")
        );
        self.run(sql, params).await?.map(|row| {
            Ok(LastEnd {
                record: read(row)?,
                ends: row.int(WIDTH)?.cast_unsigned(),
                definition: row.maybe_text(WIDTH + 1)?,
                data: row.lossy(WIDTH + 2)?.map_or(RunData::None, |json| RunData::parse(&json)),
            })
        })
    }

    /// How often each of these runs has ended.
    pub fn counts_of_ends(&mut self, runs: &[RunId]) -> Pending<HashMap<RunId, u64>> {
        let mut params = self.no_params();
        let sql = format!(
            "SELECT r.job_key, r.number, {COUNT_OF_ENDS} FROM {}",
            params.table(runs, &[KEY])
        );
        self.ask(sql, params, |rows| {
            rows.map(|row| Ok((row.run_id(0)?, row.int(2)?.cast_unsigned())))
        })
    }
}
