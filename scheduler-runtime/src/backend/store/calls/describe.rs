//! Reading how a stored run went.

use super::run_queries::{look_up, see};
use crate::backend::store::StoreNode;
use crate::backend::store::workflow::manage::ended_step;
use crate::model::description::RunDescription;
use crate::model::error::Error;
use crate::model::log::{LogPage, LogPosition};
use crate::model::pending::Run;
use crate::model::run::RunId;

pub(crate) async fn describe_run(
    node: &StoreNode,
    id: RunId,
) -> Result<Option<RunDescription>, Error> {
    node.engine.check_not_over()?;
    node.call(|node| async move {
        let mut session = node.store.snapshot().await?;
        let (rows, ends) = (session.find_queued(&[id]), session.find_runs(&[id]));
        let (earlier, data, progress) =
            (session.earlier_attempts(id), session.own_data(id), session.find_progress(id));
        let (rows, mut ends, earlier) =
            (session.get(rows).await?, session.get(ends).await?, session.get(earlier).await?);
        let (data, progress) = (session.get(data).await?, session.get(progress).await?.pop());
        let pending = see(&node, &mut session, rows).await?.pop();
        session.commit().await?;
        if pending.is_none() && ends.is_empty() {
            ends.extend(ended_step(&node, id).await?);
        }
        let run = pending
            .map(|own| Run::Pending(own.status))
            .or_else(|| ends.last().cloned().map(Run::Ended));
        Ok(run.map(|run| RunDescription::new(run, (earlier, &ends), data, progress)))
    })
    .await
}

pub(crate) async fn logs(
    node: &StoreNode,
    run: RunId,
    from: LogPosition,
) -> Result<LogPage, Error> {
    node.engine.check_not_over()?;
    node.call(|node| async move {
        let mut session = node.store.read().await?;
        let page = session.read_lines(run, from).await?;
        session.commit().await?;
        if page.next_position() == LogPosition::default()
            && matches!(look_up(&node, run).await?, (None, None))
        {
            return Err(Error::unknown_run(run));
        }
        Ok(page)
    })
    .await
}
