//! Finding on this node the code that a stored job runs with.

use scheduler_core::internal::Payload;
use std::sync::Arc;

use super::StoreNode;
use super::effects::HandlerName;
use super::job::StoredJob;
use super::workflow::plans::Found;
use super::workflow::steps::StepId;
use crate::handler::function::Callable;
use crate::handler::middleware::wrap_handler;
use crate::handler::services::Services;
use crate::model::settings::Settings;

/// What a job's runs need of this node.
#[derive(Clone)]
pub(super) struct Runnable {
    pub handler: Arc<dyn Callable>,
    pub settings: Option<Arc<Settings>>,
    pub data: Option<Payload>,
}

impl Runnable {
    /// `None` if the node lacks the code.
    pub fn find(
        node: &StoreNode,
        job: &mut StoredJob,
        plans: &Found,
        services: &Services,
    ) -> Option<Self> {
        let (mut settings, mut data) =
            (job.machine.settings.clone(), job.machine.saved_data().cloned());
        if let Some(StepId { run, step }) = StepId::parse(job.id()) {
            let plan = match plans.get(&run)? {
                Ok(stored) => &stored.plan,
                Err(fault) => {
                    job.set_aside(fault.clone());
                    return None;
                }
            };
            (settings, data) = (Some(Arc::new(plan.settings(step))), plan.data_for(step));
        }
        let registered_as = job.registration().unwrap_or_else(|| job.id().clone());
        let registration =
            if job.is_held { Some(node.registration(&registered_as)?) } else { None };
        let code = registration.as_ref().map(|registration| &registration.code);
        let HandlerName(name) = job.machine.handler.as_ref()?;
        let handler = match name.as_ref().and_then(|name| services.handlers.get(name)) {
            Some(named) => named.for_job(),
            None if name.is_some() && job.machine.role().is_none() => return None,
            // A step of an older graph has whatever code this node has for a step of its name.
            None => code?.handler.clone()?,
        };
        let handler = wrap_handler(handler, code.map_or(&[], |code| &code.middleware));
        Some(Self { handler, settings, data })
    }
}
