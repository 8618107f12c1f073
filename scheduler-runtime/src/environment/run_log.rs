//! What a run notes as it goes: its lines, its progress and, in memory, its failed attempts.
//!
//! A run has a log only once it has something to note. Noting takes the log's own lock and no other, so it waits for
//! nothing. In memory the log is [kept](super::kept_logs). With a store it is one lease's, and a loop empties it.
//!
//! An attempt keeps its first lines and its last. The last are known only when it ends, and join the log then.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::model::description::{AttemptInfo, MOST_ATTEMPTS, Progress};
use crate::model::history::RunRecord;
use crate::model::log::{Line, LogPage, LogPosition};
use crate::model::run::RunId;

/// How many lines, and how many bytes of them, an attempt keeps from its start.
const FIRST: (usize, usize) = (1000, 256 << 10);
const LAST_LINES: usize = 100;

/// The lines of a run's oldest attempts give way beyond this.
const MAX_BYTES: usize = 4 << 20;

const PAGE_LINES: usize = 1000;

pub(crate) struct RunLog {
    pub run: RunId,
    /// That of its lease, with a store.
    #[cfg_attr(not(feature = "_store"), expect(dead_code))]
    pub fence: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    attempt: Attempt,
    lines: VecDeque<Line>,
    /// How many lines have given way.
    forgotten: u64,
    bytes: usize,
    /// All that its changes have reported as growth.
    charged: usize,
    progress: Option<Progress>,
    earlier: Vec<AttemptInfo>,
    is_retired: bool,
    #[cfg(feature = "_store")]
    is_listed: bool,
}

#[derive(Default)]
struct Attempt {
    number: u32,
    /// How many lines it has logged, and how many bytes of them.
    logged: (usize, usize),
    is_cut: bool,
    last: VecDeque<Line>,
    left_out: u64,
}

impl State {
    /// Returns by how much the log has grown.
    fn keep(&mut self, line: Line) -> usize {
        self.bytes += line.bytes();
        self.lines.push_back(line);
        while self.bytes > MAX_BYTES
            && let Some(oldest) = self.lines.pop_front()
        {
            (self.bytes, self.forgotten) = (self.bytes - oldest.bytes(), self.forgotten + 1);
        }
        let growth = self.bytes.saturating_sub(self.charged);
        self.charged += growth;
        growth
    }

    fn end_attempt(&mut self) -> usize {
        let (last, left_out) =
            (std::mem::take(&mut self.attempt.last), std::mem::take(&mut self.attempt.left_out));
        let notice = |next: &Line| {
            Line::cut(next.at, next.attempt, format!("lines left out here: {left_out}"))
        };
        let notice = last.front().filter(|_| left_out > 0).map(notice);
        notice.into_iter().chain(last).map(|line| self.keep(line)).sum()
    }
}

impl RunLog {
    pub fn new(run: RunId, attempt: u32, fence: u64) -> Arc<Self> {
        let attempt = Attempt { number: attempt, ..Attempt::default() };
        Arc::new(Self { run, fence, state: Mutex::new(State { attempt, ..State::default() }) })
    }

    /// Adds a line of the current attempt. Returns by how much the log has grown, unless the line is held back.
    #[cfg_attr(not(feature = "logs"), expect(dead_code))]
    pub fn push(&self, mut line: Line) -> Option<usize> {
        let state = &mut *self.state.lock();
        if state.is_retired {
            return None;
        }
        let Attempt { number, logged, is_cut, last, left_out } = &mut state.attempt;
        line.attempt = *number;
        *logged = (logged.0.saturating_add(1), logged.1.saturating_add(line.message.len()));
        if logged.0 <= FIRST.0 && logged.1 <= FIRST.1 {
            return Some(state.keep(line));
        }
        let notice = (!std::mem::replace(is_cut, true)).then(|| {
            let message =
                "the log has reached its limit; the attempt's last 100 lines follow when it ends";
            Line::cut(line.at, line.attempt, message.into())
        });
        if last.len() == LAST_LINES {
            last.pop_front();
            *left_out += 1;
        }
        last.push_back(line);
        notice.map(|notice| state.keep(notice))
    }

    pub fn set_progress(&self, done: u64, total: u64) {
        let mut state = self.state.lock();
        let done = if total == 0 { done } else { done.min(total) };
        state.progress = Some(Progress { done, total, attempt: state.attempt.number });
    }

    /// Lets the attempt's last lines join the log, and returns by how much that has grown.
    pub fn end_attempt(&self) -> usize {
        self.state.lock().end_attempt()
    }

    /// Ends an attempt that another is to follow, and returns by how much the log has grown.
    pub fn note_failure(&self, failed: AttemptInfo) -> usize {
        let (next, bytes) = (
            failed.number().saturating_add(1),
            failed.outcome().and_then(|own| own.error()).map_or(0, str::len),
        );
        self.move_on(next, bytes, |earlier| earlier.push(failed))
    }

    /// The same for an attempt that is to be made again.
    pub fn note_snooze(&self) -> usize {
        let number = self.state.lock().attempt.number;
        self.move_on(number, 0, |_| {})
    }

    /// The same for a run that has ended, and is to be retried.
    pub fn note_retry(&self, end: &RunRecord) -> usize {
        self.move_on(1, end.last_error().map_or(0, str::len), |earlier| {
            AttemptInfo::add_last(earlier, end)
        })
    }

    fn move_on(
        &self,
        number: u32,
        bytes: usize,
        note: impl FnOnce(&mut Vec<AttemptInfo>),
    ) -> usize {
        let state = &mut *self.state.lock();
        let growth = state.end_attempt();
        state.attempt = Attempt { number, ..Attempt::default() };
        note(&mut state.earlier);
        if state.earlier.len() > MOST_ATTEMPTS {
            state.earlier.remove(0);
            return growth;
        }
        (state.bytes, state.charged) = (state.bytes + bytes, state.charged + bytes);
        growth + bytes
    }

    /// If it has no lines, has it take none from now on, and returns what it has been [charged](Self::charged).
    pub fn retire_if_empty(&self) -> Option<usize> {
        let state = &mut *self.state.lock();
        state.is_retired = state.lines.is_empty();
        state.is_retired.then(|| std::mem::take(&mut state.charged))
    }

    /// All that it has reported as growth.
    pub fn charged(&self) -> usize {
        self.state.lock().charged
    }

    pub fn attempts_and_progress(&self) -> (Vec<AttemptInfo>, Option<Progress>) {
        let state = self.state.lock();
        (state.earlier.clone(), state.progress)
    }

    pub fn page(&self, LogPosition(from): LogPosition) -> LogPage {
        let State { lines, forgotten, .. } = &*self.state.lock();
        let notice = |next: &Line| {
            Line::cut(next.at, next.attempt, format!("lines no longer kept: {}", forgotten - from))
        };
        let notice = lines.front().filter(|_| from < *forgotten).map(notice);
        let from = from.max(*forgotten);
        let skipped = usize::try_from(from - forgotten).unwrap_or(usize::MAX);
        let page = Vec::from_iter(lines.iter().skip(skipped).take(PAGE_LINES).cloned());
        let next = LogPosition(from + page.len() as u64);
        LogPage::new(notice.into_iter().chain(page), next)
    }
}

#[cfg(feature = "_store")]
impl RunLog {
    /// Returns whether it has yet to join the logs that wait to be written.
    pub fn list(&self) -> bool {
        !std::mem::replace(&mut self.state.lock().is_listed, true)
    }

    /// Takes out what is new since the last call.
    pub fn take(&self) -> (Vec<Line>, Option<Progress>) {
        let state = &mut *self.state.lock();
        (state.is_listed, state.bytes) = (false, 0);
        (std::mem::take(&mut state.lines).into(), state.progress.take())
    }
}
