//! The part of each [`Role`](crate::Role) that is the same for every engine.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use bench_common::clock::{self, Micros};
use tokio::task::JoinSet;

use crate::{CHUNK, PROGRESS, Slow, Stamped, Start, say, signal};

static RUNS: AtomicU64 = AtomicU64::new(0);
static STARTS: Mutex<Vec<Start>> = Mutex::new(Vec::new());

/// The ids for each call of a fill.
pub fn chunks(jobs: u32) -> impl Iterator<Item = Range<u32>> {
    (0..jobs).step_by(CHUNK as usize).map(move |first| first..jobs.min(first + CHUNK))
}

/// `work` connects, and runs the jobs.
pub async fn drain(work: impl Future<Output = Result<()>>) -> Result<()> {
    say(())?;
    signal().await?;
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(PROGRESS);
            if let runs @ 1.. = take_runs() {
                println!("{runs}");
            }
        }
    });
    tokio::select! {
        end = work => end,
        // The input closes if the parent dies.
        end = signal() => end,
    }
}

/// The body of a job that is drained.
pub async fn body(slow: Option<Slow>) {
    if let Some(Slow { millis, .. }) = slow {
        tokio::time::sleep(Duration::from_millis(millis.into())).await;
    }
    RUNS.fetch_add(1, Relaxed);
}

/// How many bodies have run since the last call.
pub fn take_runs() -> u64 {
    RUNS.swap(0, Relaxed)
}

/// For an engine that has started, and whose bodies call [`note_start`].
pub async fn record(stop: impl AsyncFnOnce()) -> Result<()> {
    say(())?;
    signal().await?;
    stop().await;
    say(&*STARTS.lock().unwrap())
}

pub fn note_start(job: u32, slot: Micros) {
    let start = Start { job, slot, lateness: clock::now() - slot };
    STARTS.lock().unwrap().push(start);
}

pub async fn produce<F>(calls: u32, period: Micros, add: impl Fn(Stamped) -> F) -> Result<()>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    say(())?;
    let (mut ticks, mut adding) = (tokio::time::interval(clock::duration(period)), JoinSet::new());
    for id in 0..calls {
        ticks.tick().await;
        let sent = clock::now();
        let call = add(Stamped { id, sent });
        adding.spawn(async move { call.await.map(|()| clock::now() - sent) });
    }
    say(adding.join_all().await.into_iter().collect::<Result<Vec<_>>>()?)
}
