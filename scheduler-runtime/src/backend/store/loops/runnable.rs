//! Finding on this node the code that a stored run runs with.

use std::sync::Arc;

use scheduler_core::internal::Payload;
use smol_str::SmolStr;

use crate::backend::store::StoreNode;
use crate::backend::store::job::StoredJob;
use crate::backend::store::job::submission::Code;
use crate::backend::store::run::standalone::StandaloneRun;
use crate::handler::function::Callable;
use crate::handler::middleware::wrap_handler;
use crate::handler::services::Services;
use crate::model::settings::Settings;

/// What a run needs of this node.
#[derive(Clone)]
pub(crate) struct Runnable {
    pub handler: Arc<dyn Callable>,
    pub settings: Option<Arc<Settings>>,
    /// Its data, where that isn't the data in its settings.
    pub data: Option<Payload>,
}

impl Runnable {
    /// `None` if the node lacks the code.
    pub fn of_job(node: &StoreNode, job: &StoredJob, services: &Services) -> Option<Self> {
        let registration = if job.is_held { Some(node.registration(job.id())?) } else { None };
        let name = job.machine.handler.as_ref()?.0.as_ref();
        if name.is_some_and(|name| !services.handlers.contains_key(name)) {
            return None;
        }
        let handler = find(name, registration.as_ref().map(|own| &own.code), services)?;
        let (settings, data) = (job.machine.settings.clone(), job.machine.saved_data().cloned());
        Some(Self { handler, settings, data })
    }

    /// A step of an older graph has whatever code this node has for a step of its name.
    pub fn of_run(node: &StoreNode, run: &StandaloneRun, services: &Services) -> Option<Self> {
        let registration = match &run.registration {
            Some(name) => Some(node.registration(name)?),
            None => None,
        };
        let code = registration.as_ref().map(|own| &own.code);
        let handler = find(run.row.state.handler.as_ref(), code, services)?;
        Some(Self { handler, settings: run.settings.clone(), data: run.data() })
    }
}

fn find(
    name: Option<&SmolStr>,
    code: Option<&Code>,
    services: &Services,
) -> Option<Arc<dyn Callable>> {
    let handler = match name.and_then(|name| services.handlers.get(name)) {
        Some(named) => named.for_job(),
        None => code?.handler.clone()?,
    };
    Some(wrap_handler(handler, code.map_or(&[], |code| &code.middleware)))
}
