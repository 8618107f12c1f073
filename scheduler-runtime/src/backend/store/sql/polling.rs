//! Polls and notifications, by which a node finds due work.

use futures::StreamExt;
use scheduler_core::internal::{Micros, to_micros};
use smol_str::SmolStr;

use super::Store;
use super::health::write_problems;
use super::locking::may_run;
use super::nodes::takeovers;
use super::schema::{OLDEST_READER, VERSION, check_format};
use super::session::Session;
use crate::model::error::Error;
use crate::model::health::HealthProblem;
use crate::model::node::NodeId;
use crate::model::notification::Notification;

pub(crate) struct PollResult {
    pub now: Micros,
    /// When the node's next job is due. A quietly claimed job counts only once its lease has ended.
    pub wake_at: Option<Micros>,
    /// When the next pending action of a workflow's run is due.
    pub action_at: Option<Micros>,
    /// The jobs with a run that is asked to stop.
    pub cancelling: Vec<SmolStr>,
    /// The node's row is gone, it should take over a declaration, or a resume is unfinished.
    pub needs_maintenance: bool,
}

impl Store {
    /// The one query that an idle node makes. With `heartbeat`, it also extends the node's expiry
    /// and records its problems. It ignores the jobs on the routes in `held_back`.
    pub(crate) async fn poll(
        &self,
        node: NodeId,
        heartbeat: Option<&[HealthProblem]>,
        held_back: &[SmolStr],
    ) -> Result<PollResult, Error> {
        let (dialect, node, lease) = (self.database.dialect, node.0, to_micros(self.lease));
        // The statement takes no parameters, so that it needs only one round trip.
        let literal = |text: &str| {
            (dialect.from_hex)(&String::from_iter(text.bytes().map(|byte| format!("{byte:02x}"))))
        };
        let is_not = |route: &SmolStr| format!(" AND r.value <> {}", literal(route));
        let is_open: String = held_back.iter().map(is_not).collect();
        let sql = |now: &str| {
            let me = format!("scheduler_nodes me WHERE me.id = {node}");
            let namespace = format!("(SELECT namespace FROM {me})");
            let (mut update, mut needs_maintenance) =
                (String::new(), format!("NOT EXISTS (SELECT 1 FROM {me})"));
            if let Some(problems) = heartbeat {
                let problems = match problems {
                    [] => "NULL".to_owned(),
                    problems => literal(&write_problems(problems)),
                };
                update = format!(
                    "UPDATE scheduler_nodes
                     SET seen_at = {now}, expires_at = {now} + {lease}, problems = {problems}
                     WHERE id = {node} AND ({OLDEST_READER}) <= {VERSION};"
                );
                needs_maintenance += &format!(
                    " OR EXISTS ({}) OR EXISTS (
                        SELECT 1 FROM scheduler_pauses
                        WHERE namespace = {namespace} AND lifted_at < {now} - {lease})",
                    takeovers(&node.to_string(), now)
                );
            }
            format!(
                "{update}
                 SELECT {now}, ({OLDEST_READER}),
                   (SELECT min((
                        SELECT j.wake_at FROM scheduler_jobs j
                        WHERE j.namespace = me.namespace AND j.route = r.value
                          AND j.wake_at IS NOT NULL AND COALESCE(j.quiet_until, 0) <= {now} AND {}
                        ORDER BY j.wake_at LIMIT 1))
                    FROM scheduler_nodes me, {} r WHERE me.id = {node}{is_open}),
                   (SELECT {} FROM scheduler_jobs WHERE namespace = {namespace} AND alert = 'cancelling'),
                   CAST(CASE WHEN {needs_maintenance} THEN 1 ELSE 0 END AS bigint),
                   (SELECT errand_at FROM scheduler_workflows
                    WHERE namespace = {namespace} AND errand_at IS NOT NULL ORDER BY errand_at LIMIT 1)",
                may_run("me.id"),
                (dialect.json_elements)("me.routes"),
                (dialect.json_array)("id"),
            )
        };
        let row = self.query_once(heartbeat.is_some(), sql).await?.only()?;
        check_format(row.int(1)?)?;
        Ok(PollResult {
            now: row.int(0)?,
            wake_at: row.maybe_int(2)?,
            cancelling: row.json(3)?,
            needs_maintenance: row.int(4)? == 1,
            action_at: row.maybe_int(5)?,
        })
    }

    /// Calls `on_change` for each notification in this namespace, until it is dropped.
    /// Notifications can be lost.
    pub(crate) async fn hear_changes(&self, on_change: impl Fn()) {
        if self.listens
            && !self.is_simulated()
            && let Some(mut changes) = self.database.driver.subscribe()
        {
            while let Some(change) = changes.next().await {
                match change {
                    Notification::Changed(namespace) if namespace != self.namespace => {}
                    _ => on_change(),
                }
            }
        }
    }
}

impl Session<'_> {
    /// Makes the other nodes poll once the transaction commits.
    pub async fn notify(&mut self) -> Result<(), Error> {
        if let Some(sql) = self.dialect().notify {
            self.run(sql.into(), self.params()).await?;
        }
        Ok(())
    }
}
