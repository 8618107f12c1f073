//! The database that one case has to itself.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use scheduler_runtime::sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};
use scheduler_runtime::sqlx::{self, AssertSqlSafe, Connection, PgConnection, PgPool, SqlitePool};
use url::Url;

use crate::case::Engine;
use crate::cli::Options;

pub struct Database {
    /// Empty if there is none.
    pub url: String,
    kind: Kind,
}

enum Kind {
    Memory,
    Postgres { pool: PgPool, server: Url, name: String },
    Sqlite { pool: SqlitePool, directory: PathBuf },
}

impl Database {
    pub async fn create(engine: Engine, options: &Options) -> Result<Self> {
        if engine == Engine::Memory {
            return Ok(Self { url: String::new(), kind: Kind::Memory });
        }
        let name = format!("scheduler_bench_{}", std::process::id());
        if engine == Engine::Sqlite {
            let directory = match &options.directory {
                Some(parent) => parent.join(name),
                None => std::env::current_exe()?.with_file_name(name),
            };
            std::fs::create_dir(&directory).with_context(|| format!("can't make {directory:?}"))?;
            let url = format!("sqlite:{}", directory.join("jobs.db").display());
            let file = SqliteConnectOptions::from_str(&url)?.create_if_missing(true);
            let pool = SqlitePool::connect_lazy_with(file.journal_mode(SqliteJournalMode::Wal));
            return Ok(Self { url, kind: Kind::Sqlite { pool, directory } });
        }

        let server = options.url.as_ref().context("give a URL, or set SCHEDULER_TEST_POSTGRES")?;
        let server = Url::parse(server).context("the PostgreSQL URL is not valid")?;
        let mut url = server.clone();
        url.set_path(&name);
        // They may name a schema that the new database lacks.
        let pairs = server.query_pairs().filter(|(key, _)| key != "options");
        url.query_pairs_mut().clear().extend_pairs(pairs);
        let pool = PgPool::connect_lazy(url.as_str())?;
        administer(&server, format!("CREATE DATABASE {name}")).await?;
        Ok(Self { url: url.into(), kind: Kind::Postgres { pool, server, name } })
    }

    /// Leaves no work over from the filling, and gives PostgreSQL's planner its statistics.
    pub async fn settle(&self) -> Result<()> {
        self.ensure_durable().await?;
        match &self.kind {
            Kind::Memory => {}
            Kind::Postgres { pool, .. } => {
                sqlx::raw_sql("VACUUM ANALYZE").execute(pool).await?;
                sqlx::raw_sql("CHECKPOINT").execute(pool).await?;
            }
            Kind::Sqlite { pool, .. } => {
                let settle = "VACUUM; PRAGMA wal_checkpoint(TRUNCATE)";
                sqlx::raw_sql(settle).execute(pool).await?;
            }
        }
        Ok(())
    }

    pub async fn ensure_durable(&self) -> Result<()> {
        if matches!(self.kind, Kind::Postgres { .. }) {
            let lax = "SELECT count(*) FROM pg_settings \
                       WHERE name IN ('fsync', 'synchronous_commit') AND setting = 'off'";
            ensure!(self.count(lax).await? == 0, "fsync and synchronous_commit must be on");
        }
        Ok(())
    }

    pub async fn execute(&self, statements: &str) -> Result<()> {
        let statements = sqlx::raw_sql(AssertSqlSafe(statements));
        match &self.kind {
            Kind::Memory => bail!("there is no database to change"),
            Kind::Postgres { pool, .. } => _ = statements.execute(pool).await?,
            Kind::Sqlite { pool, .. } => _ = statements.execute(pool).await?,
        }
        Ok(())
    }

    pub async fn count(&self, query: &'static str) -> Result<u64> {
        let count: i64 = match &self.kind {
            Kind::Memory => bail!("there is no database to count in"),
            Kind::Postgres { pool, .. } => sqlx::query_scalar(query).fetch_one(pool).await?,
            Kind::Sqlite { pool, .. } => sqlx::query_scalar(query).fetch_one(pool).await?,
        };
        Ok(count.try_into()?)
    }

    pub async fn erase(self) -> Result<()> {
        match self.kind {
            Kind::Memory => Ok(()),
            Kind::Postgres { pool, server, name } => {
                pool.close().await;
                administer(&server, format!("DROP DATABASE {name} WITH (FORCE)")).await
            }
            Kind::Sqlite { pool, directory } => {
                pool.close().await;
                Ok(std::fs::remove_dir_all(directory)?)
            }
        }
    }
}

async fn administer(server: &Url, statement: String) -> Result<()> {
    let connection = PgConnection::connect(server.as_str()).await;
    let mut connection = connection.context("can't reach PostgreSQL")?;
    sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await?;
    Ok(connection.close().await?)
}
