//! Finding the Tokio runtime.

use std::panic::catch_unwind;
use std::time::Duration;

use tokio::runtime::Handle;

use crate::model::error::{Error, ErrorKind};

pub(crate) fn current_runtime() -> Result<Handle, Error> {
    let runtime = Handle::try_current().map_err(|_| {
        Error::new(ErrorKind::System, "the scheduler must start inside a Tokio runtime")
    })?;
    // A panic is the only way in which Tokio tells that a driver is missing.
    catch_unwind(|| drop(tokio::time::sleep(Duration::ZERO)))
        .map_err(|_| Error::no_driver("timer", "enable_time"))?;
    Ok(runtime)
}
