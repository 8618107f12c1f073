//! Connections to PostgreSQL.

use sqlx::postgres::PgConnectOptions;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{BoxStream, StreamExt};
use sqlx::pool::PoolOptions;
use sqlx::{ConnectOptions, Connection as _, PgPool};

use super::DIALECT;
use crate::backend::store::sql::Store;
use crate::backend::store::sql::database::Database;
use crate::backend::store::sql::dialect::{Driver, WriteLock};
use crate::backend::store::sql::session::{Connection, Link, TIMEOUT};
use crate::model::error::Error;
use crate::model::notification::Notification;
use crate::support::connecting::postgres_name;
use crate::support::postgres_url::{self, UrlSettings};

struct Pool {
    pool: PgPool,
    settings: UrlSettings,
    /// In a reserved pool, the one whose options it copies. The application may change the password.
    parent: Option<PgPool>,
    is_applications: bool,
}

/// Two each for claims and outcomes, and two that renewals, polls and the other loops share.
const RESERVED_CONNECTIONS: u32 = 6;

/// A reserved connection that was in use more recently than this isn't tested first, which would
/// cost a round trip. The loops that use it try again after an error.
const TRUSTED_FOR: Duration = Duration::from_secs(2);

pub(super) fn open(url: &str) -> Result<Database, Error> {
    let (options, settings) = postgres_url::parse(url)?;
    let pool = PoolOptions::new().acquire_timeout(settings.connect_timeout.unwrap_or(TIMEOUT / 2));
    Ok(database(pool.connect_lazy_with(options), settings, false))
}

pub(crate) fn from_pool(pool: PgPool) -> Database {
    database(pool, UrlSettings::default(), true)
}

fn database(pool: PgPool, settings: UrlSettings, is_applications: bool) -> Database {
    let name = postgres_name(&pool.connect_options()).into();
    let driver = Arc::new(Pool { pool, settings, parent: None, is_applications });
    Database { driver, dialect: &DIALECT, name, is_behind_pooler: settings.is_pooled }
}

#[async_trait]
impl Driver for Pool {
    async fn check_database(&self, store: &Store) -> Result<(), Error> {
        let (options, timeout) = (self.pool.connect_options(), self.settings.connect_timeout);
        let first = store.database.connect_directly(timeout.unwrap_or(TIMEOUT), options.connect());
        _ = first.await?.close().await;

        let (target, test) = self.settings.target.unwrap_or(("any", "true"));
        let sql = format!("SELECT current_setting('server_encoding'), CAST(({test}) AS text)");
        let row = store.query_once(&sql).await?.only()?;
        let (encoding, is_target): (String, String) = (row.text(0)?, row.text(1)?);
        // `SQL_ASCII` means that the server keeps whatever bytes it is given.
        if !matches!(encoding.as_str(), "UTF8" | "SQL_ASCII") {
            return Err(store.failure(&format!(
            "its encoding is {encoding}, which can't hold every id, error and piece of data; \
                 use a database made with `CREATE DATABASE name ENCODING 'UTF8' TEMPLATE template0`, \
                 and move any jobs to it with pg_dump"
        )));
        } else if is_target != "true" {
            return Err(
                store.failure(&format!("it is not `{target}`, as `target_session_attrs` asks"))
            );
        }
        Ok(())
    }

    async fn acquire(&self, _: bool) -> sqlx::Result<(Link<'static>, Option<WriteLock>)> {
        if let Some(parent) = &self.parent {
            self.pool.set_connect_options(without_logging(parent));
        }
        Ok((Link::Postgres(Connection::Pooled(self.pool.acquire().await?)), None))
    }

    fn may_log_statements(&self) -> bool {
        self.is_applications
    }

    fn reserved(&self) -> Option<Arc<dyn Driver>> {
        let pool = (self.pool.options().clone())
            .min_connections(0)
            .max_connections(RESERVED_CONNECTIONS)
            .acquire_timeout(self.settings.connect_timeout.unwrap_or(TIMEOUT / 2))
            .test_before_acquire(false)
            .before_acquire(|connection, since| {
                Box::pin(async move {
                    Ok(since.idle_for < TRUSTED_FOR || connection.ping().await.is_ok())
                })
            })
            .connect_lazy_with(without_logging(&self.pool));
        let (settings, parent) = (self.settings, Some(self.pool.clone()));
        Some(Arc::new(Self { pool, settings, parent, is_applications: false }))
    }

    async fn close_reserved(&self) {
        if self.parent.is_some() {
            self.pool.close().await;
        }
    }

    fn subscribe(&self) -> Option<BoxStream<'static, Notification>> {
        Some(crate::PostgresSubscriber::from_pool(&self.pool, "scheduler").ok()?.boxed())
    }
}

fn without_logging(pool: &PgPool) -> PgConnectOptions {
    (*pool.connect_options()).clone().disable_statement_logging()
}
