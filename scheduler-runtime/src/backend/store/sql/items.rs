//! The lists that fan-outs run over, and the ends of their items. Both are known by the first half of a step's run id.
//! An item that is released is a row of `scheduler_queue` until it ends.

use scheduler_core::internal::Payload;

use super::locking::count_within_budget;
use super::queue::KEY;
use super::session::Session;
use super::statement::{Column, names};
use super::workflows::{EndToWrite, end_columns, overwrite, read_end};
use crate::model::error::Error;
use crate::model::plan::{MAX_ITEMS, StepEnd, WorkflowPlan};
use crate::model::run::RunId;
use crate::workflow::items::{ItemEnd, ItemEnds};

/// How many items one row of a list has at most, and how many bytes end it early. Releasing even one item reads a
/// whole row.
const PART: (usize, usize) = (256, 64 << 10);

/// How many such rows are read at once. One may be as large as an item can be.
const PARTS_AT_ONCE: usize = 16;

struct Part {
    first: usize,
    last: usize,
    json: String,
}

fn split(mut first: usize, items: &[Payload]) -> Vec<Part> {
    let (mut parts, mut items) = (Vec::new(), items.iter().peekable());
    while items.peek().is_some() {
        let (mut json, mut count) = (String::new(), 0);
        while count < PART.0
            && json.len() < PART.1
            && let Some(item) = items.next()
        {
            json.extend([if count == 0 { "[" } else { "," }, &item.to_text()]);
            count += 1;
        }
        parts.push(Part { first, last: first + count - 1, json: json + "]" });
        first += count;
    }
    parts
}

impl Session<'_> {
    /// Adds to a step's list from the index `first` on. At 0 it drops what the step's earlier attempts have added.
    pub fn add_to_list(&mut self, step: RunId, first: usize, items: &[Payload]) {
        let key = step.job.cast_signed();
        if first == 0 {
            let mut params = self.no_params();
            self.queue(
                format!("DELETE FROM scheduler_lists WHERE step_key = {}", params.int(key)),
                params,
            );
        }
        let (parts, mut params) = (split(first, items), self.no_params());
        let columns: &[Column<Part>] = &[
            Column::Int("first_index", |part| Some(part.first as i64)),
            Column::Int("last_index", |part| Some(part.last as i64)),
            Column::Content("items", |part| Some(&part.json)),
        ];
        let sql = format!(
            "INSERT INTO scheduler_lists (step_key, {0}) SELECT {1}, {0} FROM {2}",
            names(&[columns]),
            params.int(key),
            params.table(&parts, &[columns])
        );
        self.queue(sql, params);
    }

    /// Up to `most` items of a step's list, from the index `from` on.
    pub async fn read_list(
        &mut self,
        step: RunId,
        from: usize,
        most: usize,
    ) -> Result<Vec<(usize, Option<Payload>)>, Error> {
        let mut params = self.no_params();
        let [key, first, end] =
            [step.job.cast_signed(), from as i64, (from + most) as i64].map(|own| params.int(own));
        let sql = format!(
            "SELECT first_index, items FROM scheduler_lists
             WHERE step_key = {key} AND last_index >= {first} AND last_index < {end} + {} AND first_index < {end}
             ORDER BY last_index LIMIT {PARTS_AT_ONCE}",
            PART.0
        );
        let mut found = Vec::new();
        for row in self.run(sql, params).await?.0 {
            let items = row.json::<Vec<Payload>>(1).unwrap_or_default().into_iter().map(Some);
            let items = (row.int(0)? as usize..).zip(items);
            found.extend(items.filter(|(index, _)| (from..from + most).contains(index)));
        }
        Ok(found)
    }

    /// An item that didn't succeed takes its data along, so its row must still be in the queue. One that is retried
    /// with its workflow overwrites its earlier end.
    pub fn record_items<'a>(&mut self, ends: impl Iterator<Item = &'a StepEnd>) {
        let rows = Vec::from_iter(ends.map(|end| EndToWrite::new(end.run.info.id, end)));
        if rows.is_empty() {
            return;
        }
        let key: &[Column<EndToWrite<'_, RunId>>] = &[
            Column::Key("job_key", |row| Some(row.key.job.cast_signed())),
            Column::Key("number", |row| Some(row.key.number.cast_signed())),
        ];
        let (mut params, end) = (self.no_params(), end_columns());
        let sql = format!(
            "INSERT INTO scheduler_items ({0}, data)
             SELECT {0}, CASE WHEN outcome <> 'succeeded' THEN (
                 SELECT q.data FROM scheduler_queue q WHERE q.job_key = r.job_key AND q.number = r.number) END
             FROM {1} WHERE true ON CONFLICT (job_key, number) DO UPDATE SET {2}, data = excluded.data",
            names(&[key, &end]),
            params.table(&rows, &[key, &end]),
            overwrite(&[&end])
        );
        self.queue(sql, params);
    }

    /// The ends of up to `most` of a step's items, from the index `from` on.
    pub async fn item_ends(
        &mut self,
        plan: &WorkflowPlan,
        step: usize,
        from: usize,
        failed_only: bool,
        most: usize,
    ) -> Result<ItemEnds, Error> {
        let first = plan.run.id.of_step(step).of_item(from.min(MAX_ITEMS));
        let (index, test) = match failed_only {
            true => (
                (self.dialect().index_hint)("scheduler_items_failed"),
                "AND outcome <> 'succeeded'",
            ),
            false => Default::default(),
        };
        let mut params = self.no_params();
        let [key, number] = [first.job, first.number].map(|own| params.int(own.cast_signed()));
        let select = |columns: &str, limit| {
            format!(
                "SELECT {columns} FROM scheduler_items {index}
                 WHERE job_key = {key} AND number >= {number} {test} ORDER BY number LIMIT {limit}"
            )
        };
        let size =
            ["output", "detail", "data"].map(|own| format!("COALESCE(octet_length({own}), 0)"));
        let size = format!("CAST({} AS bigint)", size.join(" + "));
        let sizes: Vec<_> = self
            .run(select(&size, most + 1), params.clone())
            .await?
            .map(|row| Ok(row.int(0)? as usize))?;
        let count = count_within_budget(sizes.iter().copied().take(most));
        let columns = format!("{}, job_key, number, data", names(&[&end_columns::<()>()]));
        let ends = self.run(select(&columns, count), params).await?.map(|row| {
            let index = row.run_id(8)?.item_index().unwrap_or(MAX_ITEMS);
            Ok(ItemEnd {
                index,
                end: read_end(row, plan.item_info(step, index))?,
                data: row.json(10).ok(),
            })
        })?;
        Ok(ItemEnds { ends, has_more: sizes.len() > count })
    }

    /// Notes which steps of these runs, which are expiring, have lists or items. Those may be too many to delete at once.
    pub(super) fn note_expired_steps(&mut self, runs: &[RunId]) {
        if runs.is_empty() {
            return;
        }
        let mut params = self.no_params();
        let sql = format!(
            "INSERT INTO scheduler_expired_steps (step_key)
             SELECT s.run_key FROM {} CROSS JOIN scheduler_steps s WHERE {}
               AND (EXISTS (SELECT 1 FROM scheduler_items i WHERE i.job_key = s.run_key LIMIT 1 OFFSET 0)
                 OR EXISTS (SELECT 1 FROM scheduler_lists l WHERE l.step_key = s.run_key LIMIT 1 OFFSET 0))
             ON CONFLICT DO NOTHING",
            params.table(runs, &[KEY]),
            self.is_that_run("s")
        );
        self.queue(sql, params);
    }

    /// Deletes about `limit` rows of those steps, and returns whether there may be more.
    pub async fn expire_items(&mut self, limit: usize) -> Result<bool, Error> {
        const STEPS_AT_ONCE: usize = 64;
        let (dialect, (place, _)) = (self.dialect(), self.dialect().row_id);
        let lock = (dialect.row_lock)("FOR UPDATE SKIP LOCKED");
        let sql = format!(
            "SELECT step_key FROM scheduler_expired_steps ORDER BY step_key LIMIT {STEPS_AT_ONCE} {lock}"
        );
        let (steps, mut left): (Vec<_>, _) =
            (self.run_plain(sql).await?.map(|row| row.int(0))?, limit);
        for step in &steps {
            // A list's rows are larger, so each counts for several.
            let tables = [("scheduler_items", "job_key", 1), ("scheduler_lists", "step_key", 16)];
            for (table, key, weight) in tables {
                let most = left.div_ceil(weight);
                let rows = format!("SELECT {place} FROM {table} WHERE {key} = {step} LIMIT {most}");
                let sql = format!(
                    "DELETE FROM {table} WHERE {place} {} RETURNING 1",
                    (dialect.one_of)(&rows)
                );
                left = left.saturating_sub(self.run_plain(sql).await?.0.len() * weight);
                if left == 0 {
                    return Ok(true);
                }
            }
            self.run_plain(format!("DELETE FROM scheduler_expired_steps WHERE step_key = {step}"))
                .await?;
        }
        Ok(steps.len() == STEPS_AT_ONCE)
    }
}
