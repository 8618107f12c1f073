//! Follows the schedules in a PostgreSQL table, and hears of edits through a Redis stream. It makes
//! the table `example_campaigns`, and says what to type in another terminal.
//!
//! ```sh
//! export DATABASE_URL=postgres://user:password@localhost/app REDIS_URL=redis://localhost
//! cargo run --example campaigns
//! ```

use scheduler_runtime::chrono::DateTime;
use scheduler_runtime::sqlx::{self, PgPool};
use scheduler_runtime::{
    HandledPlan, JobContext, JobSource, Mode, RedisSubscriber, Scheduler, Source, SourceObject,
};

const TABLE: &str = "CREATE TABLE IF NOT EXISTS example_campaigns (
    id      bigint PRIMARY KEY,
    version bigint NOT NULL DEFAULT 1,
    name    text NOT NULL,
    cron    text,        -- It repeats,
    send_at timestamptz, -- or is sent once.
    outcome text
)";

const HINTS: &str = r#"Following example_campaigns until ctrl-c. In another terminal:

  edit() { psql "$DATABASE_URL" -c "$2" && redis-cli -u "$REDIS_URL" XADD example_campaigns MAXLEN 1000 '*' id "$1"; }

  edit 1 "INSERT INTO example_campaigns (id, name, cron) VALUES (1, 'Digest', '*/5 * * * * *')"
  edit 1 "UPDATE example_campaigns SET cron = '* * * * * *', version = version + 1 WHERE id = 1"
  edit 2 "INSERT INTO example_campaigns (id, name, send_at) VALUES (2, 'Launch', now() + '3 s')"
  edit 1 "DELETE FROM example_campaigns WHERE id = 1"
"#;

struct Campaigns(PgPool);

/// The id, version, name, cron expression and time to send, in microseconds.
type Row = (i64, i64, String, Option<String>, Option<i64>);

impl Campaigns {
    /// One campaign or all of them, but for those that have been sent.
    async fn select(&self, id: Option<i64>) -> sqlx::Result<Vec<SourceObject>> {
        let query = "SELECT id, version, name, cron,
                CASE WHEN isfinite(send_at) THEN (extract(epoch FROM send_at) * 1e6)::bigint END
            FROM example_campaigns WHERE outcome IS NULL AND ($1 IS NULL OR id = $1)";
        let rows = sqlx::query_as(query).bind(id).fetch_all(&self.0).await?;
        Ok(rows.into_iter().map(object).collect())
    }
}

fn object((id, version, name, cron, send_at): Row) -> SourceObject {
    let mode = match (cron, send_at.and_then(DateTime::from_timestamp_micros)) {
        (Some(cron), None) => Mode::Cron(cron),
        (None, Some(instant)) => Mode::Plan(instant),
        _ => Mode::Invalid("it needs either `cron` or `send_at`".into()),
    };
    SourceObject::new(id, version, mode).name(name)
}

impl JobSource for Campaigns {
    type Error = sqlx::Error;

    async fn list(&self) -> sqlx::Result<Vec<SourceObject>> {
        self.select(None).await
    }

    async fn fetch(&self, id: &str) -> sqlx::Result<Option<SourceObject>> {
        let Ok(id) = id.parse() else { return Ok(None) };
        Ok(self.select(Some(id)).await?.pop())
    }

    /// A campaign that has been given another time meanwhile is left to be sent again.
    async fn mark_handled(&self, plan: &HandledPlan) -> sqlx::Result<()> {
        let query = "UPDATE example_campaigns SET outcome = $1
            WHERE id = $2::bigint AND send_at = $3::timestamptz";
        sqlx::query(query)
            .bind(plan.outcome().to_string())
            .bind(plan.id())
            .bind(plan.scheduled_at().to_rfc3339())
            .execute(&self.0)
            .await?;
        println!("campaign {} is marked: {}", plan.id(), plan.outcome());
        Ok(())
    }
}

async fn send(ctx: JobContext) {
    if let Some(campaign) = ctx.origin() {
        let time = ctx.scheduled_at().format("%T");
        println!("{time} sending {}, version {}", campaign.name(), campaign.version());
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // An invalid campaign or an unreachable Redis shows in the log.
    tracing_subscriber::fmt().init();
    let database =
        std::env::var("DATABASE_URL").map_err(|_| "set DATABASE_URL to a PostgreSQL URL")?;
    let redis = std::env::var("REDIS_URL").map_err(|_| "set REDIS_URL to a Redis URL")?;

    let edits = RedisSubscriber::new(redis, "example_campaigns")?;
    let pool = PgPool::connect(&database).await?;
    sqlx::query(TABLE).execute(&pool).await?;
    println!("{HINTS}");

    let source = Source::new("campaigns", Campaigns(pool), send).subscribe(edits);
    Ok(Scheduler::builder().source(source).run().await?)
}
