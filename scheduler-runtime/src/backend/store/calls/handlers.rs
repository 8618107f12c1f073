//! The handlers that only other nodes have. A job may name one, and gets its defaults from the store.

use std::collections::HashMap;

use scheduler_core::internal::Micros;
use smol_str::SmolStr;

use super::limits::check_limits;
use crate::backend::store::StoreNode;
use crate::backend::store::format::StoredDefaults;
use crate::backend::store::job::submission::{Submission, further_handlers};
use crate::backend::store::sql::session::Session;
use crate::handler::defaults::Defaults;
use crate::handler::job::Job;
use crate::handler::services::{Services, unknown_handler};
use crate::model::error::Error;

/// How long defaults are used before they are read again.
const FRESH_FOR: Micros = 10_000_000;

/// The handlers that any node has ever had.
#[derive(Default)]
pub(crate) struct KnownHandlers {
    /// As the last node to start with each one had them.
    defaults: HashMap<SmolStr, Option<Defaults>>,
    /// On the monotonic clock.
    read_at: Micros,
}

/// Fills in the defaults of the handlers that this node lacks, and refuses a limit that no node has declared.
/// If it has to ask the store, it does so in the application's transaction, should it be given one.
pub(crate) async fn complete_jobs(
    node: &StoreNode,
    jobs: &mut [Job],
    mut transaction: Option<&mut Session<'_>>,
) -> Result<(), Error> {
    let (services, now) = (node.engine.services()?, node.now().steady);
    let is_foreign = |name: &str| !services.handlers.contains_key(name);
    let must_ask = {
        let known = node.known_handlers.lock();
        let names = jobs
            .iter()
            .flat_map(|job| job.handler_name().into_iter().chain(further_handlers(&job.settings)));
        let mut foreign = names.filter(|name| is_foreign(name));
        foreign.any(|name| now - known.read_at > FRESH_FOR || !known.defaults.contains_key(name))
    };
    if must_ask {
        let stored = match transaction.as_deref_mut() {
            Some(session) => {
                let stored = session.handler_defaults();
                session.get(stored).await?
            }
            None => {
                let mut session = node.store.read().await?;
                let stored = session.handler_defaults();
                session.finish().await?;
                session.get(stored).await?
            }
        };
        let read = |(name, json): (_, Option<String>)| {
            (name, json.as_deref().and_then(StoredDefaults::read))
        };
        let defaults = stored.into_iter().map(read).collect();
        *node.known_handlers.lock() = KnownHandlers { defaults, read_at: now };
    }
    for job in &mut *jobs {
        let known = node.known_handlers.lock();
        job.take_defaults(|name| known.defaults.get(name).filter(|_| is_foreign(name))?.as_ref());
    }
    check_limits(node, jobs, transaction).await
}

/// Refuses a job that names a handler which no node has had.
pub(crate) fn check_handlers(
    node: &StoreNode,
    new: &Submission,
    services: &Services,
) -> Result<(), Error> {
    // Middleware can run only here, and so can the handlers that it wraps.
    let is_wrapped = new.code.as_ref().is_some_and(|code| !code.middleware.is_empty());
    for name in new.handler_names().filter(|name| !services.handlers.contains_key(*name)) {
        let known = &node.known_handlers.lock().defaults;
        if is_wrapped || !known.contains_key(name) {
            let fault = unknown_handler(name, known.keys().chain(services.handlers.keys()));
            return Err(Error::invalid(format!("job {:?}: {fault}", new.id())));
        }
    }
    Ok(())
}
