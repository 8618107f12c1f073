use std::sync::{Arc, Mutex};
use std::time::Duration;

use scheduler_runtime::chrono::{DateTime, Utc};
use scheduler_runtime::{
    Clock, Data, Error, Job, JobContext, NodeInfo, RunFilter, RunPage, RunRecord, Scheduler,
    SchedulerBuilder, State, Store, Trigger,
};
use tokio::time::sleep;

use super::{Database, Value, secs};

/// A store in virtual time, which begins at [`at(0)`](at), and the runs that its nodes have begun.
pub struct World<'a> {
    pub database: &'a Database,
    pub store: Store,
    pub clock: Clock,
    starts: Starts,
}

#[derive(Clone, Default)]
pub struct Starts(Arc<Mutex<Vec<Start>>>);

type Start = (String, DateTime<Utc>);

/// Seconds into Monday, 4 January 2027.
pub fn at(seconds: u64) -> DateTime<Utc> {
    "2027-01-04T00:00:00Z".parse::<DateTime<Utc>>().unwrap() + secs(seconds)
}

pub fn once(id: &str, second: u64) -> Job {
    Job::for_handler(id, "note").trigger(Trigger::at(at(second)))
}

/// A fixed rate whose first slot is a period away.
pub fn rate(period: u64) -> Trigger {
    Trigger::fixed_rate(secs(period)).initial_delay(secs(period))
}

pub fn every(id: &str, period: u64) -> Job {
    Job::for_handler(id, "note").trigger(rate(period))
}

pub async fn note(ctx: JobContext, State(starts): State<Starts>) {
    starts.0.lock().unwrap().push((ctx.job_id().to_owned(), ctx.now()));
}

/// Takes as many seconds as its data says.
async fn work(
    ctx: JobContext,
    starts: State<Starts>,
    Data(length): Data<u64>,
) -> Result<(), String> {
    note(ctx.clone(), starts).await;
    tokio::select! {
        () = sleep(secs(length)) => Ok(()),
        why = ctx.cancelled() => Err(why.to_string()),
    }
}

async fn count(ctx: JobContext, Data(count): Data<u64>) -> Result<(), Error> {
    ctx.save_data(count + 1)
}

async fn echo(ctx: JobContext, Data(data): Data<Value>) -> Result<(), Error> {
    ctx.set_output(&data);
    ctx.save_data(data)
}

async fn fail(Data(message): Data<String>) -> Result<(), String> {
    Err(message)
}

impl<'a> World<'a> {
    pub async fn on(database: &'a Database) -> Self {
        let clock = Clock::simulated(at(0));
        let store = database.open().await.__in_virtual_time(clock.clone());
        Self { database, store, clock, starts: Starts::default() }
    }

    /// A node that has no handler.
    pub fn bare_node(&self) -> SchedulerBuilder {
        let builder = Scheduler::builder().no_discovery().state(self.starts.clone());
        builder.store(self.store.clone()).clock(self.clock.clone())
    }

    pub fn node(&self) -> SchedulerBuilder {
        self.bare_node()
            .handler("note", note)
            .handler("work", work)
            .handler("count", count)
            .handler("echo", echo)
            .handler("fail", fail)
    }

    pub async fn start(&self) -> Scheduler {
        self.node().start().await.unwrap()
    }

    /// Stops `node` now, and starts another at `second`.
    pub async fn restart(&self, node: Scheduler, second: u64) -> Scheduler {
        node.shutdown().await;
        self.reach(second).await;
        self.start().await
    }

    /// Comes to `second`, before what is due then has happened.
    pub async fn reach(&self, second: u64) {
        sleep((at(second) - self.clock.now()).to_std().unwrap()).await;
    }

    /// Goes half a second beyond `second`, so that what was due then has happened.
    pub async fn pass(&self, second: u64) {
        let beyond = at(second) + Duration::from_millis(500);
        sleep((beyond - self.clock.now()).to_std().unwrap()).await;
    }

    /// The seconds in which the job's runs began.
    pub fn starts(&self, job: &str) -> Vec<i64> {
        let starts = self.starts.0.lock().unwrap();
        let own = starts.iter().filter(|(id, _)| id == job);
        own.map(|(_, time)| (*time - at(0)).num_seconds()).collect()
    }

    /// The latest run comes first.
    pub async fn history(&self, job: &str) -> Vec<RunRecord> {
        self.runs(RunFilter::new().job(job)).await.unwrap().into_iter().collect()
    }

    pub async fn runs(&self, filter: RunFilter) -> Result<RunPage, Error> {
        look_at(&self.store, async |onlooker| onlooker.runs(filter).await).await
    }

    pub async fn nodes(&self) -> Vec<NodeInfo> {
        look_at(&self.store, async |onlooker| onlooker.nodes().await.unwrap()).await
    }
}

/// Looks at a store without being one of its nodes.
pub async fn look_at<T>(store: &Store, look: impl AsyncFnOnce(&Scheduler) -> T) -> T {
    let onlooker = Scheduler::attach(store.clone()).await.unwrap();
    let seen = look(&onlooker).await;
    onlooker.shutdown().await;
    seen
}

pub const NEVER: [i64; 0] = [];
