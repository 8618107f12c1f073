//! Measuring a store's [backlog](crate::model::backlog).
//!
//! Every search is a range of an index that ends at the present, with a limit. So runs that sleep, are paused or are due
//! later are never read, and neither are more than [`Backlog::MAX_RUNS`] of those that wait.

use super::lanes;
use super::locking::{ALL_ROUTES, WAKE_AT};
use super::queue::ANY_NODE;
use super::queue_search::is_due;
use super::session::Session;
use super::statement::{Column, Params};
use crate::model::backlog::Backlog;
use crate::model::error::Error;

const MOST: usize = Backlog::MAX_RUNS;

impl Session<'_> {
    pub async fn backlog(&mut self) -> Result<Backlog, Error> {
        let classes = lanes::classes(self);
        let classes = Vec::from_iter(self.get(classes).await?.iter().map(|class| class.id));
        let (search_each, now) = (self.dialect().search_each, self.now_sql());

        let mut params = self.params();
        let routes = self.routes_of_runs(&classes, &mut params);
        let runs = |limit| {
            let search = format!(
                "q.namespace = $1 AND q.route = r.value AND {} ORDER BY q.wake_at LIMIT {limit}",
                is_due(&now)
            );
            let since = "COALESCE(q.lease_until, q.wake_at) AS since";
            search_each(since, "routes r", ("scheduler_queue", "q"), &search, "")
        };
        let jobs = |limit| {
            let search = format!(
                "j.namespace = $1 AND j.route = r.value AND j.wake_at <= {now} AND {WAKE_AT} <= {now}
                 ORDER BY j.wake_at LIMIT {limit}"
            );
            let since = format!("{WAKE_AT} AS since");
            search_each(&since, ALL_ROUTES, ("scheduler_jobs", "j"), &search, "")
        };
        let sql = format!(
            "WITH routes AS MATERIALIZED ({routes})
             SELECT (SELECT count(*) FROM ({} UNION ALL {} LIMIT {MOST}) due),
                    {now} - (SELECT min(since) FROM ({} UNION ALL {}) oldest)",
            runs(MOST),
            jobs(MOST),
            runs(1),
            jobs(1)
        );
        let row = self.run(sql, params).await?.only()?;
        Ok(Backlog { runs: row.int(0)? as usize, oldest_wait: row.maybe_int(1)?.unwrap_or(0) })
    }

    /// Selects the routes on which a run may be due. A lane whose rate has no room has a later turn, though its runs
    /// are due.
    fn routes_of_runs(&self, classes: &[i64], params: &mut Params) -> String {
        let r = params.table(classes, &[&[Column::Key("class", |class| Some(*class))]]);
        let search = format!(
            "l.namespace = $1 AND l.class = r.class AND l.wake_at <= {} ORDER BY l.wake_at LIMIT {MOST}",
            self.now_sql()
        );
        format!(
            "SELECT value FROM {ALL_ROUTES} UNION SELECT {}
             UNION SELECT lane FROM ({} LIMIT {MOST}) due
             UNION SELECT lane FROM (
                SELECT lane FROM scheduler_lanes WHERE is_throttled = 1 AND namespace || '' = $1 LIMIT {MOST}) throttled",
            params.text(ANY_NODE),
            (self.dialect().search_each)("l.lane", &r, ("scheduler_lanes", "l"), &search, "")
        )
    }
}
