//! Applying a transaction's moves to the runs that they concern.

use std::collections::HashMap;

use scheduler_core::internal::{Course, Mark, Micros, Moves};

use super::form::PlanForm;
use super::plans::{StoredPlan, fault};
use super::{Move, MoveKind};
use crate::backend::store::Stored;
use crate::backend::store::batch::Written;
use crate::backend::store::news::Bulletin;
use crate::backend::store::sql::session::Session;
use crate::backend::store::sql::workflows::FlowRow;
use crate::backend::store::write_back::to_json;
use crate::model::error::Error;
use crate::model::outcome::{CancelReason, Outcome};
use crate::model::plan::{StepEnd, Stop};
use crate::model::run::{FinishedRun, RunId};

/// A workflow's run for the length of one transaction.
pub(super) struct StoredFlow {
    pub row: FlowRow,
    /// Or why it can't be read. Such a run is over, and has failed.
    pub body: Result<(StoredPlan, Course), String>,
    /// The JSON of its plan, until it is first written.
    new_plan: Option<String>,
    ends: Vec<(RunId, usize, StepEnd)>,
}

impl StoredFlow {
    fn new(run: RunId, form: PlanForm, now: Micros) -> Self {
        let (job_id, new_plan) = (form.run.job.clone(), Some(to_json(&form)));
        let (marks, stop, errand_at, end) = Default::default();
        let row =
            FlowRow { run, job_id, started_at: now, marks, stop, errand_at, is_open: false, end };
        let body = form.read(run).map_err(fault).map(|stored| {
            let course = Course::new(&stored.plan.graph);
            (stored, course)
        });
        Self { row, body, new_plan, ends: Vec::new() }
    }

    pub fn is_over(&self) -> bool {
        self.body.as_ref().map_or(true, |(_, course)| course.is_over())
    }

    pub fn active_steps(&self) -> Vec<usize> {
        self.body.iter().flat_map(|(_, course)| course.marked(Mark::Active)).collect()
    }
}

impl Stored {
    pub(super) async fn read_flows(
        &self,
        session: &mut Session<'_>,
        rows: Vec<FlowRow>,
    ) -> Result<Vec<StoredFlow>, Error> {
        let mut plans = self.plans.find(session, rows.iter().map(|row| row.run).collect()).await?;
        let read = |row: FlowRow| {
            let body = plans.remove(&row.run)?.and_then(|stored| {
                let course = Course::read(&stored.plan.graph, &row.marks, row.stop.is_some());
                Ok((stored, course.ok_or_else(|| fault("its marks don't fit its steps"))?))
            });
            Some(StoredFlow { row, body, new_plan: None, ends: Vec::new() })
        };
        Ok(rows.into_iter().filter_map(read).collect())
    }

    pub(super) async fn lock_flows(
        &self,
        session: &mut Session<'_>,
        runs: impl IntoIterator<Item = RunId>,
    ) -> Result<Vec<StoredFlow>, Error> {
        let mut runs = Vec::from_iter(runs);
        runs.sort_unstable_by_key(|run| (run.job, run.number));
        runs.dedup();
        let rows = session.flows(&runs, true).await?;
        self.read_flows(session, rows).await
    }

    /// Stages the jobs of the steps that the moves release.
    pub(in crate::backend::store) async fn advance_flows(
        &self,
        session: &mut Session<'_>,
        moves: Vec<Move>,
        written: &mut Written,
    ) -> Result<(), Error> {
        let flows =
            self.lock_flows(session, Vec::from_iter(moves.iter().map(|own| own.run))).await?;
        let mut flows: HashMap<_, _> = flows.into_iter().map(|flow| (flow.row.run, flow)).collect();
        for Move { run, at, mut kind } in moves {
            if let MoveKind::Open { plan, .. } = &mut kind
                && let Some(plan) = plan.take()
            {
                flows.entry(run).or_insert_with(|| StoredFlow::new(run, *plan, at));
            }
            if let Some(flow) = flows.get_mut(&run) {
                self.apply(flow, at, kind, written);
            }
        }
        self.write_flows(session, flows.into_values().collect(), written).await
    }

    fn apply(&self, flow: &mut StoredFlow, now: Micros, kind: MoveKind, written: &mut Written) {
        let row = &mut flow.row;
        let moves = match (kind, &mut flow.body) {
            (MoveKind::Close(outcome), _) => {
                (row.is_open, row.errand_at, row.end) = (false, None, Some((outcome, now)));
                return self.plans.forget(row.run);
            }
            (MoveKind::Cancel, _) => {
                return self.stop_flow(flow, CancelReason::Requested, now, written);
            }
            (MoveKind::Open { deadline, .. }, body) => {
                (row.is_open, row.errand_at, row.stop, row.end) = (true, deadline, None, None);
                body.as_mut().map(|(stored, course)| course.open(&stored.plan.graph)).ok()
            }
            (MoveKind::StepEnded { step, record, chosen }, Ok((stored, course)))
                if step < stored.plan.steps.len() && course.mark(step) == Mark::Active =>
            {
                let unread =
                    |why| FinishedRun::unstarted(stored.plan.step_info(step), Outcome::failed(why));
                let end = match record {
                    Ok(record) => StepEnd { node: record.node().map(Into::into), run: record.run },
                    Err(why) => StepEnd { run: unread(why), node: None },
                };
                let is_success = end.run.outcome.is_success();
                written.tell(Bulletin::of_step(&stored.plan, step, end.run.clone()));
                flow.ends.push((row.run, step, end));
                Some(course.end(&stored.plan.graph, step, is_success, chosen.as_deref()))
            }
            (MoveKind::StepEnded { .. }, _) => None,
        };
        self.act_on(flow, moves.unwrap_or_default(), now, written);
    }

    /// Lets the run release no more steps, and leaves an errand to cancel those that are active.
    /// The first reason stands.
    pub(super) fn stop_flow(
        &self,
        flow: &mut StoredFlow,
        reason: CancelReason,
        now: Micros,
        written: &mut Written,
    ) {
        if let Ok((_, course)) = &mut flow.body
            && !course.is_over()
        {
            flow.row.stop.get_or_insert(Stop(reason));
            flow.row.errand_at = Some(now);
            let moves = course.stop();
            self.act_on(flow, moves, now, written);
        }
    }

    fn act_on(&self, flow: &mut StoredFlow, moves: Moves, now: Micros, written: &mut Written) {
        if let Ok((stored, course)) = &flow.body {
            let plan = &stored.plan;
            for step in moves.skipped {
                written.tell(Bulletin::of_step(plan, step, plan.skipped(course, step)));
            }
            // This node may lack the room, or the handlers.
            written.is_urgent |= !moves.released.is_empty();
            for step in moves.released {
                written.stage(self.step_job(stored, step, now));
            }
        }
        if flow.is_over() && flow.row.is_open {
            flow.row.errand_at = Some(now);
        }
    }

    pub(super) async fn write_flows(
        &self,
        session: &mut Session<'_>,
        mut flows: Vec<StoredFlow>,
        written: &mut Written,
    ) -> Result<(), Error> {
        let (mut new, mut old, mut ends) = (Vec::new(), Vec::new(), Vec::new());
        for flow in &mut flows {
            if let Ok((_, course)) = &flow.body {
                flow.row.marks = course.letters();
            }
            written.errand_at = written.errand_at.into_iter().chain(flow.row.errand_at).min();
            ends.append(&mut flow.ends);
            match flow.new_plan.take() {
                Some(plan) => new.push((&flow.row, plan)),
                None => old.push(&flow.row),
            }
        }
        session.insert_flows(&new).await?;
        session.update_flows(old).await?;
        session.record_steps(&ends).await
    }
}
