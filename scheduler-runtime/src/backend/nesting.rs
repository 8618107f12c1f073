//! Refusing to nest a job whose run would wait, in the end, for the run that waits for it.

use std::collections::HashSet;

use smol_str::SmolStr;

use crate::model::error::Error;
use crate::model::info::JobInfo;
use crate::model::outcome::Outcome;
use crate::model::run::RunInfo;

/// The failure of a step that nests `job`, if that closes a cycle. `callers` are the step's workflow run, and the
/// runs that this is nested in.
///
/// It goes by the jobs' definitions, and not only by the runs so far. Otherwise two jobs that nest each other, and
/// that started together, would each wait in the other's queue.
pub(crate) async fn find_cycle<F: Future<Output = Result<Option<JobInfo>, Error>>>(
    definition_of: impl Fn(SmolStr) -> F,
    callers: &[RunInfo],
    job: &str,
) -> Result<Option<Outcome>, Error> {
    let is_caller = |id: &str| callers.iter().any(|run| !run.is_enqueued() && run.job_id == id);
    let (mut paths, mut seen) = (vec![vec![SmolStr::new(job)]], HashSet::new());
    while let Some(path) = paths.pop() {
        let Some(last) = path.last().filter(|last| seen.insert((*last).clone())) else { continue };
        if is_caller(last) {
            let path = Vec::from_iter(path.iter().map(|id| format!("{id:?}"))).join(" -> ");
            let message = format!("job {last:?} would nest itself, through {path}");
            return Ok(Some(Outcome::failed_for_good(message)));
        }
        for step in definition_of(last.clone()).await?.iter().flat_map(|job| job.steps()) {
            paths.extend(step.job().map(|next| [&path[..], &[next.into()]].concat()));
        }
    }
    Ok(None)
}
