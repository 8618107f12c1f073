//! Follows a table of schedules as its rows are added, edited and deleted, and then exits.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use scheduler_runtime::chrono::{SubsecRound, Utc};
use scheduler_runtime::{
    Data, HandledPlan, JobContext, JobSource, Mode, Scheduler, Source, SourceObject,
};
use tokio::sync::mpsc;
use tokio::time::sleep;

/// Stands for a table in the application's database.
#[derive(Clone)]
struct Table {
    rows: Arc<Mutex<BTreeMap<String, Row>>>,
    changes: mpsc::UnboundedSender<String>,
}

struct Row {
    version: i64,
    mode: Mode,
    text: &'static str,
    is_done: bool,
}

impl Table {
    fn save(&self, id: &str, mode: Mode, text: &'static str) {
        let mut rows = self.rows.lock().unwrap();
        let version = rows.get(id).map_or(1, |row| row.version + 1);
        println!("save {id}, version {version}: {mode:?}");
        rows.insert(id.into(), Row { version, mode, text, is_done: false });
        _ = self.changes.send(id.into());
    }

    fn delete(&self, id: &str) {
        println!("delete {id}");
        self.rows.lock().unwrap().remove(id);
        _ = self.changes.send(id.into());
    }
}

fn object((id, row): (&String, &Row)) -> SourceObject {
    SourceObject::new(id, row.version, row.mode.clone()).data(row.text).deleted(row.is_done)
}

impl JobSource for Table {
    type Error = Infallible;

    async fn list(&self) -> Result<Vec<SourceObject>, Infallible> {
        Ok(self.rows.lock().unwrap().iter().map(object).collect())
    }

    async fn fetch(&self, id: &str) -> Result<Option<SourceObject>, Infallible> {
        Ok(self.rows.lock().unwrap().get_key_value(id).map(object))
    }

    async fn mark_handled(&self, plan: &HandledPlan) -> Result<(), Infallible> {
        println!("  {} is marked handled: it {}", plan.id(), plan.outcome());
        let mut rows = self.rows.lock().unwrap();
        let planned = Mode::Plan(plan.scheduled_at());
        if let Some(row) = rows.get_mut(plan.id()).filter(|row| row.mode == planned) {
            row.is_done = true;
        }
        Ok(())
    }
}

async fn send(ctx: JobContext, Data(text): Data<String>) {
    println!("  {} {} says {text:?}", ctx.scheduled_at().format("%S%.3f"), ctx.job_id());
}

#[tokio::main]
async fn main() -> Result<(), scheduler_runtime::Error> {
    let (changes, mut changed) = mpsc::unbounded_channel();
    let table = Table { rows: Arc::default(), changes };
    let ids = futures::stream::poll_fn(move |cx| changed.poll_recv(cx));
    let source = Source::new("messages", table.clone(), send).subscribe(ids);
    let scheduler = Scheduler::builder().source(source).start().await?;
    let ms = Duration::from_millis;
    // A plan's time is kept to the microsecond.
    let soon = |delay| Utc::now().trunc_subsecs(6) + ms(delay);

    table.save("report", Mode::Cron("* * * * * *".into()), "every second");
    table.save("sync", Mode::Period(ms(400)), "every 400 ms");
    table.save("launch", Mode::Plan(soon(500)), "once");
    sleep(ms(1100)).await;

    table.save("report", Mode::Cron("*/2 * * * * *".into()), "every other second");
    table.save("sync", Mode::Period(ms(900)), "every 900 ms");
    table.save("launch", Mode::Plan(soon(500)), "once more, as it has a new time");
    sleep(ms(2100)).await;

    for id in ["report", "sync", "launch"] {
        table.delete(id);
    }
    scheduler.poll_source("messages").await?;
    println!("{} jobs are left", scheduler.count_jobs(Default::default()).await?);
    scheduler.shutdown().await;
    Ok(())
}
