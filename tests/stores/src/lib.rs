//! Throwaway servers for the tests of the stores, and the means to make them fail.

mod pgbouncer;
mod postgres;
pub mod protocol;
mod proxy;

pub use crate::pgbouncer::PgBouncer;
pub use crate::postgres::{Postgres, free_port, shared_postgres, unprivileged};
pub use crate::proxy::{Proxy, Trap};
