use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::JoinHandle;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;
use scheduler_runtime::chrono::Utc;
use scheduler_runtime::serde_json::{self, Value};
use scheduler_store_tests::protocol::{Description, Entry, Fact, Order, Plan, Setup};

use super::log::Log;
use super::wait_for;

/// A process that runs a scheduler. It is killed when dropped, and all that it wrote is then in
/// the log.
pub struct Node {
    pub label: String,
    child: Child,
    readers: Vec<JoinHandle<()>>,
    orders_sent: usize,
    log: Log,
}

impl Node {
    pub(super) fn spawn(program: &Path, setup: &Setup, log: &Log) -> Self {
        let mut child = Command::new(program)
            .arg(serde_json::to_string(setup).unwrap())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let label = setup.label.clone();
        let remark =
            move |line| Entry { node: label.clone(), at: Utc::now(), fact: Fact::Remark(line) };
        let readers = vec![
            gather(child.stdout.take().unwrap(), log, |line| serde_json::from_str(&line).unwrap()),
            gather(child.stderr.take().unwrap(), log, remark),
        ];
        Self { label: setup.label.clone(), child, readers, orders_sent: 0, log: log.clone() }
    }

    /// Waits for it to log something that `pick` takes, and returns the latest.
    #[track_caller]
    pub fn wait_for<T>(&self, what: &str, pick: impl Fn(&Fact) -> Option<T>) -> T {
        wait_for(&format!("{what} on {}", self.label), || {
            self.log.read(|log| {
                let mut own = log.iter().rev().filter(|entry| entry.node == self.label);
                own.find_map(|entry| pick(&entry.fact))
            })
        })
    }

    #[track_caller]
    pub fn wait_until_ready(&self) {
        self.wait_for("start-up", |fact| matches!(fact, Fact::Ready).then_some(()));
    }

    /// Whether one of its runs has killed it. It has no other excuse for having died.
    #[track_caller]
    pub fn has_aborted(&mut self) -> bool {
        let Some(status) = self.child.try_wait().unwrap() else { return false };
        self.readers.drain(..).for_each(|reader| reader.join().unwrap());
        let tells = |own: &Entry| own.node == self.label && matches!(own.fact, Fact::Aborting(_));
        let has_aborted = self.log.read(|log| log.iter().any(tells));
        assert!(has_aborted, "{} had died by itself: {status}", self.label);
        true
    }

    /// The most bytes that it has had resident.
    pub fn peak_memory(&self) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
    }

    /// Gives an order, and doesn't wait. It is lost if the process has died.
    pub fn tell(&mut self, order: Order) {
        let line = serde_json::to_string(&order).unwrap() + "\n";
        _ = self.child.stdin.as_mut().unwrap().write_all(line.as_bytes());
        self.orders_sent += 1;
    }

    #[track_caller]
    pub fn try_ask(&mut self, order: Order) -> Result<Value, String> {
        self.tell(order);
        self.wait_for("an answer", |fact| match fact {
            Fact::Answer(number, answer) if *number == self.orders_sent => Some(answer.clone()),
            _ => None,
        })
    }

    /// Waits until it has answered all its orders, unless one of its runs kills it first.
    #[track_caller]
    pub fn wait_for_answers(&mut self) {
        self.tell(Order::IsReachable);
        self.wait_for("an answer", |fact| match fact {
            Fact::Answer(number, _) if *number == self.orders_sent => Some(()),
            Fact::Aborting(_) => Some(()),
            _ => None,
        });
    }

    #[track_caller]
    pub fn ask(&mut self, order: Order) -> Value {
        self.try_ask(order).unwrap()
    }

    #[track_caller]
    pub fn add(&mut self, plan: Plan) {
        self.ask(Order::Add(vec![plan]));
    }

    /// Lets this node's runs pass the gate, now and later.
    pub fn open(&mut self, gate: &str) {
        self.tell(Order::Open(gate.into()));
    }

    #[track_caller]
    pub fn describe(&mut self, job: &str) -> Description {
        serde_json::from_value(self.ask(Order::Describe(job.into()))).unwrap()
    }

    /// Returns once it has stopped, or died.
    pub fn freeze(&self) {
        kill(self.pid(), Signal::SIGSTOP).unwrap();
        let flags = WaitPidFlag::WSTOPPED | WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
        waitid(Id::Pid(self.pid()), flags).unwrap();
    }

    pub fn thaw(&self) {
        kill(self.pid(), Signal::SIGCONT).unwrap();
    }

    /// kill -9.
    pub fn kill(mut self) {
        self.has_aborted();
    }

    /// Shuts it down as a deploy would.
    #[track_caller]
    pub fn stop(mut self) {
        kill(self.pid(), Signal::SIGTERM).unwrap();
        let status = wait_for("the node to exit", || self.child.try_wait().unwrap());
        assert!(status.success(), "{}: {status}", self.label);
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        self.readers.drain(..).for_each(|reader| _ = reader.join());
    }
}

fn gather(
    pipe: impl Read + Send + 'static,
    log: &Log,
    parse: impl Fn(String) -> Entry + Send + 'static,
) -> JoinHandle<()> {
    let (lines, log) = (BufReader::new(pipe).lines(), log.clone());
    std::thread::spawn(move || lines.map_while(Result::ok).for_each(|line| log.push(parse(line))))
}
