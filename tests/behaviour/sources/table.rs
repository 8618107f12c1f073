//! An application's table, whose calls follow a script. A read gives the rows as they were when it
//! began, and a marking takes effect as it ends.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use scheduler_runtime::{
    HandledPlan, Handler, JobSource, Mode, Notification, Outcome, Source, SourceObject,
};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::rig::secs;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Call {
    List,
    Fetch,
    Mark,
}

#[derive(Clone, Copy, Debug)]
pub enum Act {
    /// Succeeds after this many seconds.
    Take(f64),
    Fail,
    Panic,
    Hang,
}

/// What marking does to a row that still has the plan's time.
#[derive(Clone, Copy, Debug, Default)]
pub enum OnMark {
    #[default]
    Erase,
    Flag,
    /// It stays listed, with a higher version.
    Bump,
    Nothing,
}

#[derive(Clone)]
pub struct Table {
    origin: Instant,
    data: Arc<Mutex<Data>>,
    link: Arc<Mutex<Link>>,
}

#[derive(Default)]
struct Data {
    rows: BTreeMap<String, Row>,
    /// They outlast their rows.
    versions: HashMap<String, i64>,
    /// An id, when a fetch found it gone, and the last version before that.
    found_gone: Vec<(String, Instant, i64)>,
    on_mark: OnMark,
    marked: Vec<HandledPlan>,
}

struct Row {
    object: SourceObject,
    mode: Option<Mode>,
}

/// What each node has to itself.
#[derive(Default)]
struct Link {
    script: HashMap<Call, VecDeque<Act>>,
    calls: Vec<(Call, f64)>,
    cached: Option<Vec<SourceObject>>,
    subscriber: Option<mpsc::UnboundedSender<Notification>>,
}

impl Row {
    fn is_live(&self) -> bool {
        !matches!(self.mode, Some(Mode::Invalid(_)))
    }
}

impl Data {
    fn save(&mut self, id: &str, mode: Mode, finish: impl FnOnce(SourceObject) -> SourceObject) {
        let version = self.versions.entry(id.into()).or_default();
        *version += 1;
        let object = finish(SourceObject::new(id, *version, mode.clone()));
        self.rows.insert(id.into(), Row { object, mode: Some(mode) });
    }

    fn flag(&mut self, id: &str) {
        self.save(id, Mode::Invalid("deleted".into()), |object| object.deleted(true));
    }
}

impl Table {
    pub fn new() -> Self {
        Self { origin: Instant::now(), data: Arc::default(), link: Arc::default() }
    }

    pub fn with<const N: usize>(rows: [(&str, Mode); N]) -> Self {
        let table = Self::new();
        rows.into_iter().for_each(|(id, mode)| table.save(id, mode));
        table
    }

    /// The same rows, with a script and a subscriber of its own.
    pub fn for_another_node(&self) -> Self {
        Self { link: Arc::default(), ..self.clone() }
    }

    pub fn source(&self) -> Source {
        self.source_for(super::note)
    }

    pub fn source_for<Args: 'static>(&self, handler: impl Handler<Args>) -> Source {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        self.link.lock().unwrap().subscriber = Some(sender);
        let ids = futures::stream::poll_fn(move |cx| receiver.poll_recv(cx));
        Source::new("s", self.clone(), handler).poll_interval(secs(100.0)).subscribe(ids)
    }

    /// Adds or edits a row, with the next version.
    pub fn save(&self, id: &str, mode: Mode) {
        self.save_with(id, mode, |object| object);
    }

    pub fn save_with(
        &self,
        id: &str,
        mode: Mode,
        finish: impl FnOnce(SourceObject) -> SourceObject,
    ) {
        self.data.lock().unwrap().save(id, mode, finish);
    }

    /// Writes a row just as it is given.
    pub fn force(&self, object: SourceObject) {
        self.data.lock().unwrap().rows.insert(object.id().into(), Row { object, mode: None });
    }

    pub fn soft_delete(&self, id: &str) {
        self.data.lock().unwrap().flag(id);
    }

    pub fn erase(&self, id: &str) {
        self.data.lock().unwrap().rows.remove(id);
    }

    pub fn notify(&self, id: impl Into<Notification>) {
        self.link.lock().unwrap().subscriber.as_ref().unwrap().send(id.into()).unwrap();
    }

    /// Saves and notifies.
    pub fn publish(&self, id: &str, mode: Mode) {
        self.save(id, mode);
        self.notify(id);
    }

    /// Erases and notifies.
    pub fn retract(&self, id: &str) {
        self.erase(id);
        self.notify(id);
    }

    pub fn on_mark(&self, on_mark: OnMark) {
        self.data.lock().unwrap().on_mark = on_mark;
    }

    /// Sets how the next calls go. Those after them succeed at once.
    pub fn script(&self, call: Call, acts: impl IntoIterator<Item = Act>) {
        self.link.lock().unwrap().script.insert(call, acts.into_iter().collect());
    }

    /// From now on, `list` gives these whatever the rows are.
    pub fn cache(&self, listing: Vec<SourceObject>) {
        self.link.lock().unwrap().cached = Some(listing);
    }

    pub fn objects(&self) -> Vec<SourceObject> {
        self.data.lock().unwrap().rows.values().map(|row| row.object.clone()).collect()
    }

    /// What [`versions`](super::versions) should come to.
    pub fn live_versions(&self) -> Vec<String> {
        let Data { rows, versions, .. } = &*self.data.lock().unwrap();
        let live = rows.iter().filter(|(_, row)| row.is_live());
        live.map(|(id, _)| format!("s/{id} v{}", versions[id])).collect()
    }

    /// Whether a fetch that ended before now found this version to have been deleted.
    pub fn is_known_gone(&self, id: &str, version: i64) -> bool {
        let found = &self.data.lock().unwrap().found_gone;
        found.iter().any(|(own, at, last)| own == id && *at < Instant::now() && version <= *last)
    }

    /// The seconds at which they began.
    pub fn calls(&self, call: Call) -> Vec<f64> {
        let link = self.link.lock().unwrap();
        link.calls.iter().filter(|(of, _)| *of == call).map(|(_, second)| *second).collect()
    }

    /// The markings that succeeded.
    pub fn marked(&self) -> Vec<HandledPlan> {
        self.data.lock().unwrap().marked.clone()
    }

    pub fn outcomes(&self) -> Vec<Outcome> {
        self.marked().iter().map(|plan| plan.outcome().clone()).collect()
    }

    /// Whether a scheduler still has a clone of it, or its stream.
    pub fn is_in_use(&self) -> bool {
        let is_heard = |link: &Link| link.subscriber.as_ref().is_some_and(|own| !own.is_closed());
        Arc::strong_count(&self.link) > 1 || is_heard(&self.link.lock().unwrap())
    }

    async fn act(&self, call: Call) -> Result<(), &'static str> {
        let act = {
            let mut link = self.link.lock().unwrap();
            link.calls.push((call, self.origin.elapsed().as_millis() as f64 / 1000.0));
            link.script.get_mut(&call).and_then(VecDeque::pop_front)
        };
        match act {
            None => {}
            Some(Act::Take(seconds)) => sleep(secs(seconds)).await,
            Some(Act::Fail) => return Err("it is down"),
            Some(Act::Panic) => panic!("oh"),
            Some(Act::Hang) => std::future::pending().await,
        }
        Ok(())
    }
}

impl JobSource for Table {
    type Error = &'static str;

    async fn list(&self) -> Result<Vec<SourceObject>, Self::Error> {
        let cached = self.link.lock().unwrap().cached.clone();
        let objects = cached.unwrap_or_else(|| self.objects());
        self.act(Call::List).await.map(|()| objects)
    }

    async fn fetch(&self, id: &str) -> Result<Option<SourceObject>, Self::Error> {
        let (object, gone) = {
            let Data { rows, versions, .. } = &*self.data.lock().unwrap();
            let gone = versions.get(id).filter(|_| !rows.get(id).is_some_and(Row::is_live));
            (rows.get(id).map(|row| row.object.clone()), gone.copied())
        };
        self.act(Call::Fetch).await?;
        let gone = gone.map(|version| (id.into(), Instant::now(), version));
        self.data.lock().unwrap().found_gone.extend(gone);
        Ok(object)
    }

    async fn mark_handled(&self, plan: &HandledPlan) -> Result<(), Self::Error> {
        self.act(Call::Mark).await?;
        let (mut data, mode) = (self.data.lock().unwrap(), Mode::Plan(plan.scheduled_at()));
        data.marked.push(plan.clone());
        if data.rows.get(plan.id()).is_some_and(|row| row.mode.as_ref() == Some(&mode)) {
            match data.on_mark {
                OnMark::Erase => _ = data.rows.remove(plan.id()),
                OnMark::Flag => data.flag(plan.id()),
                OnMark::Bump => data.save(plan.id(), mode, |object| object),
                OnMark::Nothing => {}
            }
        }
        Ok(())
    }
}
