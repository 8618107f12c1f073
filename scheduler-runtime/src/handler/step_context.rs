//! What a step can ask of its workflow.

use std::any::type_name;
use std::collections::BTreeMap;
use std::sync::Arc;

use scheduler_core::internal::closest;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::context::JobContext;
use crate::model::error::{Error, ErrorKind};
use crate::model::plan::{StepEnd, StepRole, WorkflowPlan};
use crate::model::run::RunId;

impl JobContext {
    /// The step's name, if this run is a step of a [workflow](crate::Job::workflow).
    pub fn step(&self) -> Option<&str> {
        self.run.step()
    }

    /// The id of the workflow's run, if this run is one of its steps.
    pub fn workflow_run_id(&self) -> Option<RunId> {
        self.run.role()?.info.workflow_run_id()
    }

    /// What an earlier step passed to [`set_output`](Self::set_output). That of a step which set
    /// none, or didn't succeed, is `null`, so ask for an `Option` if that may be.
    ///
    /// # Errors
    ///
    /// If this step doesn't wait for that one, directly or through others; if the output isn't a
    /// `T`; or if the store can't be reached.
    pub async fn output_of<T: DeserializeOwned>(&self, step: impl AsRef<str>) -> Result<T, Error> {
        let (role, plan) = self.as_step()?;
        let earlier = plan.find(step.as_ref())?;
        if !plan.graph.leads_to(earlier, role.position) {
            let (own, step) = (&plan.steps[role.position].name, step.as_ref());
            let message =
                format!("step {own:?} doesn't wait for {step:?}, so it can't read its output");
            return Err(Error::invalid(message));
        }
        plan.decode(earlier, self.run.host.step_ends(plan, vec![earlier]).await?.get(&earlier))
    }

    /// The outputs of the steps that this one waits for directly and that succeeded, by name.
    ///
    /// # Errors
    ///
    /// If this run isn't a step, an output isn't a `T`, or the store can't be reached.
    pub async fn inputs<T: DeserializeOwned>(&self) -> Result<BTreeMap<String, T>, Error> {
        let (role, plan) = self.as_step()?;
        let ends = self.run.host.step_ends(plan, plan.graph.before(role.position).to_vec()).await?;
        let succeeded = ends.iter().filter(|(_, end)| end.run.outcome.is_success());
        succeeded
            .map(|(step, end)| {
                Ok((plan.steps[*step].name.to_string(), plan.decode(*step, Some(end))?))
            })
            .collect()
    }

    /// Chooses which of the steps that wait for this one are taken, provided that it succeeds. The
    /// others are skipped, with whatever comes only after them. By default all are taken.
    ///
    /// # Errors
    ///
    /// If one of these steps doesn't wait for this one directly.
    pub fn choose(&self, steps: impl IntoIterator<Item: AsRef<str>>) -> Result<(), Error> {
        let (role, plan) = self.as_step()?;
        let find = |name: &str| {
            let step = plan.find(name)?;
            plan.graph.next(role.position).binary_search(&step).map(|_| step).map_err(|_| {
                let own = &plan.steps[role.position].name;
                Error::invalid(format!(
                    "step {own:?} can't choose {name:?}, which isn't next after it"
                ))
            })
        };
        let chosen = steps.into_iter().map(|name| find(name.as_ref())).collect::<Result<_, _>>()?;
        *role.chosen.lock() = Some(chosen);
        Ok(())
    }

    fn as_step(&self) -> Result<(&StepRole, &Arc<WorkflowPlan>), Error> {
        let step = self.run.role().and_then(|role| Some((role, role.plan.as_ref()?)));
        step.ok_or_else(|| Error::invalid(format!("job {:?} is not a workflow", self.job_id())))
    }
}

impl WorkflowPlan {
    fn find(&self, name: &str) -> Result<usize, Error> {
        self.graph.position(name).ok_or_else(|| {
            let near = closest(name, self.steps.iter().map(|step| step.name()));
            let hint = near.map(|near| format!("; did you mean {near:?}?")).unwrap_or_default();
            Error::new(ErrorKind::NotFound, format!("there is no step {name:?}{hint}"))
        })
    }

    fn decode<T: DeserializeOwned>(&self, step: usize, end: Option<&StepEnd>) -> Result<T, Error> {
        let run = end.map(|end| &end.run);
        let output = run.filter(|run| run.outcome.is_success()).and_then(|run| run.output());
        T::deserialize(output.unwrap_or(&Value::Null)).map_err(|error| {
            let name = &self.steps[step].name;
            Error::invalid(match (output, run) {
                (Some(_), _) => {
                    format!("the output of step {name:?} is not a `{}`: {error}", type_name::<T>())
                }
                (None, Some(run)) => format!("step {name:?} left no output ({})", run.outcome),
                (None, None) => format!("step {name:?} left no output, as it was skipped"),
            })
        })
    }
}
