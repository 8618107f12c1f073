//! The calls that only a scheduler with a store has.

use std::time::Duration;

use scheduler_core::Zone;

use super::scheduler::Scheduler;
use super::startup::current_runtime;
use crate::backend::engine::{Config, Engine, Services};
use crate::backend::memory::manage::IfPresent;
use crate::backend::store::sql::Store;
use crate::backend::store::sql::sealed::StoreTransaction;
use crate::environment::clock::Clock;
use crate::handler::job::Job;
use crate::model::error::Error;
use crate::model::info::JobInfo;

impl Scheduler {
    /// A handle on the jobs in a store, for a tool or a web tier. It looks at them and changes them
    /// as a node does, but runs none, isn't among the nodes, and writes only what it is asked to.
    ///
    /// # Errors
    ///
    /// If the store's settings aren't valid, or it can't be reached.
    pub async fn attach(store: Store) -> Result<Self, Error> {
        Some(store.problems())
            .filter(|own| !own.is_empty())
            .map_or(Ok(()), |own| Err(Error::faults(own)))?;
        let (state, middleware, handlers) = Default::default();
        let engine = Engine::new(Config {
            runtime: current_runtime()?,
            clock: Clock::system(),
            zone: Zone::UTC,
            services: Services { state, middleware, handlers },
            events: Default::default(),
            sources: Default::default(),
            is_client: true,
            max_concurrent_runs: None,
            store: Some(store),
        });
        if let Some(stored) = engine.stored() {
            stored.start_as_client().await?;
        }
        engine.start(None, Duration::ZERO);
        Ok(Self { engine })
    }

    /// Adds a job inside the application's own transaction on the store's database, so that the
    /// job exists only if that commits. No event tells of it.
    ///
    /// A test's scheduler, with a [simulated clock](Clock), has no store. There this call and its
    /// kin act at once, whatever becomes of the transaction.
    ///
    /// ```no_run
    /// # #[cfg(feature = "postgres")] {
    /// use scheduler_runtime::{Job, Scheduler, Trigger, sqlx};
    /// use std::time::Duration;
    ///
    /// async fn sign_up(pool: &sqlx::PgPool, scheduler: &Scheduler) -> anyhow::Result<()> {
    ///     let mut tx = pool.begin().await?;
    ///     sqlx::query("INSERT INTO customers (id) VALUES (42)").execute(&mut *tx).await?;
    ///     let tomorrow = Trigger::after(Duration::from_secs(86_400));
    ///     scheduler.add_in(&mut tx, Job::for_handler("welcome/42", "welcome").trigger(tomorrow)).await?;
    ///     Ok(tx.commit().await?)
    /// }
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// As [`add`](Self::add); and if the scheduler has no store, or the job is more than a store
    /// can keep: it must name its handler, and have no middleware. The transaction can go on
    /// after any error but [`ErrorKind::Store`](crate::ErrorKind::Store).
    pub async fn add_in(
        &self,
        transaction: &mut impl StoreTransaction,
        job: Job,
    ) -> Result<(), Error> {
        self.put_in(transaction.lend(), job, IfPresent::Refuse).await
    }

    /// [`replace`](Self::replace) inside the application's transaction, as [`add_in`](Self::add_in).
    ///
    /// # Errors
    ///
    /// As `replace` and `add_in`.
    pub async fn replace_in(
        &self,
        transaction: &mut impl StoreTransaction,
        job: Job,
    ) -> Result<(), Error> {
        self.put_in(transaction.lend(), job, IfPresent::Replace).await
    }

    /// [`remove`](Self::remove) inside the application's transaction. Until that ends, no run of
    /// the job starts, ends or has its lease renewed.
    ///
    /// # Errors
    ///
    /// If there is no such stored job.
    pub async fn remove_in(
        &self,
        transaction: &mut impl StoreTransaction,
        id: impl AsRef<str>,
    ) -> Result<(), Error> {
        match self.store_for_transaction(id.as_ref())? {
            Some(stored) => stored.remove_in(transaction.lend(), id.as_ref()).await,
            None => self.remove(id).await,
        }
    }

    /// [`job`](Self::job) inside the application's transaction. Until that ends, no run of the job
    /// starts, ends or has its lease renewed, so what this says still holds for a change that
    /// follows. `None` locks nothing: follow it with [`add_in`](Self::add_in), which refuses a job
    /// that has been added since.
    ///
    /// # Errors
    ///
    /// If the scheduler has no store, or the job is in memory.
    pub async fn job_in(
        &self,
        transaction: &mut impl StoreTransaction,
        id: impl AsRef<str>,
    ) -> Result<Option<JobInfo>, Error> {
        match self.store_for_transaction(id.as_ref())? {
            Some(stored) => stored.job_in(transaction.lend(), id.as_ref()).await,
            None => self.job(id).await,
        }
    }
}
