//! Throwaway servers for the tests of the stores.

mod postgres;

pub use crate::postgres::{Postgres, free_port, shared_postgres, unprivileged};
