//! One source's jobs in the store. Their sequence numbers come from the sequence of fencing numbers, so they
//! compare across nodes.

use async_trait::async_trait;
use scheduler_core::Trigger;
use scheduler_core::internal::{Micros, check_id, to_instant};
use smol_str::SmolStr;

use crate::backend::operations::SourceJobs;
use crate::backend::store::StoreNode;
use crate::backend::store::calls::put::lock_all;
use crate::backend::store::job::StoredJob;
use crate::backend::store::job::runs::Depth;
use crate::backend::store::job::submission::{Submission, describe};
use crate::backend::store::sql::fences;
use crate::backend::store::sql::locking::{Selection, TransactionContext};
use crate::backend::store::transaction::Changes;
use crate::handler::job::Job;
use crate::model::error::Error;
use crate::model::settings::Settings;
use crate::model::source_object::{HandledPlan, split};
use crate::state::binding::{
    Change, Reading, ReadingTerms, Response, Seen, Sequence, Sighting, Survey,
};

/// How many rows a survey reads, and then decodes in one turn.
const PAGE: usize = 512;

pub(crate) struct StoredSourceJobs {
    node: StoreNode,
    source: SmolStr,
    template_hash: i64,
}

impl StoredSourceJobs {
    /// The template's middleware is taken out, as it goes with the source's handler.
    pub fn new(node: StoreNode, source: SmolStr, template: &mut Job) -> Self {
        template.middleware.clear();
        let in_zone = Trigger::at(to_instant(0)).zone(node.engine.zone);
        let settings = Settings::or_default(&template.settings);
        let template_hash = describe(None, false, settings, [&in_zone].into_iter()).hash();
        Self { node, source, template_hash }
    }
}

#[async_trait]
impl SourceJobs for StoredSourceJobs {
    fn let_jobs_run(&self) {
        self.node.polling.set_alarm(Micros::MIN);
    }

    async fn sequence(&self) -> Result<Sequence, Error> {
        let mut session = self.node.store.write().await?;
        let sequence = Sequence(fences::first(&mut session, None).await?);
        session.commit().await.map(|()| sequence)
    }

    async fn survey(&self) -> Result<Survey, Error> {
        let (mut survey, mut after) = (Survey::default(), SmolStr::default());
        loop {
            let mut session = self.node.store.read().await?;
            let page = session.followed_jobs(&self.source, &after, PAGE).await?;
            session.commit().await?;
            // An id that isn't UTF-8 reads as another, which may sort before it.
            let Some(last) = page.last().filter(|last| last.id > after) else { return Ok(survey) };
            after = last.id.clone();
            for job in page {
                if !job.is_removed {
                    let version = (job.template_hash == self.template_hash).then_some(job.version);
                    survey.versions.push((split(&job.id).1.into(), version));
                }
                survey.unmarked.extend(job.is_unmarked.then_some(job.id));
            }
        }
    }

    async fn apply(
        &self,
        mut some: Vec<Sighting<Job>>,
        reading: Reading,
    ) -> Result<Vec<(SmolStr, Response)>, Error> {
        let (node, services) = (&self.node, self.node.engine.services()?);
        if some.is_empty() {
            return Ok(Vec::new());
        }
        // What can't be a job's id has no job to remove.
        some.retain(|one| matches!(one.seen, Seen::Live(..)) || check_id("", &one.job_id).is_ok());
        some.sort_unstable_by(|a, b| a.job_id.cmp(&b.job_id));
        let (mut refusals, mut checked) = (Vec::new(), Vec::new());
        for Sighting { job_id, seen } in some {
            let Seen::Live(_, job) = &seen else {
                checked.push((job_id, seen, None));
                continue;
            };
            // A job with the node's scope would hide it.
            if node.engine.find(&job_id)?.is_some_and(|other| other.lock().exists()) {
                refusals.push((job_id, seen.taken_id()));
                continue;
            }
            match Submission::new(job.clone(), false, &services, node.engine.zone, node.now()) {
                Ok(new) => checked.push((job_id, seen, Some(new))),
                Err(faults) => refusals.push((job_id, seen.refused(Error::faults(faults)))),
            }
        }
        loop {
            let mut session = node.store.write().await?;
            let ids = checked.iter().map(|(id, ..)| id.clone()).collect();
            let groups = checked.iter().filter_map(|(.., new)| new.as_ref()?.group().cloned());
            let mut batch = lock_all(node, &mut session, ids, groups.collect()).await?;
            let sequence = Sequence(fences::first(&mut session, None).await?);
            let terms = ReadingTerms { reading, sequence, template_hash: self.template_hash };
            let apply =
                |(job, (id, seen, new)): (&mut StoredJob, &(SmolStr, Seen<Job>, Option<_>))| {
                    (id.clone(), job.follow(seen, new.as_ref(), terms, &batch.context))
                };
            let responses: Vec<_> = batch.jobs.iter_mut().zip(&checked).map(apply).collect();
            let mut changes = Changes::default();
            node.write(&mut session, batch.jobs, &mut changes).await?;
            if !changes.has_lost_race(&mut session).await? {
                node.commit_for_caller(session, changes).await?;
                return Ok(responses.into_iter().chain(refusals).collect());
            }
            session.roll_back().await;
        }
    }

    async fn unmarked_plan(&self, job_id: &str) -> Result<Option<HandledPlan>, Error> {
        let read = |job: &StoredJob| job.machine.unmarked_plan();
        let ids = [job_id.into()];
        self.node
            .revise(Selection::Ids(&ids), Depth::HEAD, |batch| {
                Ok(batch.jobs.first().and_then(read))
            })
            .await
    }

    async fn note_marked(&self, plan: &HandledPlan) -> Result<(), Error> {
        let note = |job: &mut StoredJob| job.machine.note_marked(plan);
        let ids = std::slice::from_ref(&plan.job_id);
        let noting = self.node.revise(Selection::Ids(ids), Depth::WHOLE, |batch| {
            batch.jobs.iter_mut().for_each(note);
            Ok(())
        });
        noting.await
    }
}

impl StoredJob {
    fn follow(
        &mut self,
        seen: &Seen<Job>,
        new: Option<&Submission>,
        terms: ReadingTerms,
        context: &TransactionContext,
    ) -> Response {
        if let Err(error) = self.check_readable() {
            return seen.refused(error);
        }
        let zone = self.machine.effects.zone;
        let prepare = || {
            let new = new.ok_or_else(|| Error::invalid("the object has no job"))?;
            Ok((new.prepare(zone, self.now).map_err(Error::faults)?, context.pauses(new.group())))
        };
        let (change, response, _) = self.machine.follow(seen, terms, self.now, prepare);
        new.filter(|_| change == Change::Put).inspect(|new| self.note_definition(new));
        self.as_owner().end_unwanted_runs();
        response
    }
}
