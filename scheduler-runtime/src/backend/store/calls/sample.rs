//! What the gauges need from a store.

use smol_str::SmolStr;

use super::job_queries::job_definitions;
use super::limits::{Waiting, list_limits};
use crate::backend::operations::Sample;
use crate::backend::store::StoreNode;
use crate::model::error::Error;

pub(crate) async fn sample(node: &StoreNode, jobs: &[SmolStr]) -> Result<Sample, Error> {
    let mut session = node.store.read_within(Sample::TIMEOUT).await?;
    let backlog = session.backlog().await?;
    session.commit().await?;
    let limits = list_limits(node, Waiting::Uncounted).await?;
    let jobs = if jobs.is_empty() { Vec::new() } else { job_definitions(node, jobs).await? };
    Ok(Sample { backlog, limits, jobs })
}
