//! A node that fails at each statement of the claim and of the completion: once before the server
//! gets the statement, and once before the reply comes back.

use scheduler_store_tests::protocol::{Order, Plan, Verdict};
use scheduler_store_tests::{Postgres, Proxy, Trap};

use crate::checker::check;
use crate::harness::{Cluster, Database, Node, SHORT_LEASE, each, wait_until};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Cut,
    Kill,
    /// In mid-transaction, so that it keeps its row locks until the server takes them.
    Freeze,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Claim = 1,
    Completion = 2,
}

#[derive(Clone, Copy, Debug)]
struct Point {
    stage: Stage,
    statement: usize,
    is_delivered: bool,
}

/// The transactions that add, claim and complete a job.
struct Script([Vec<String>; 3]);

#[test]
fn a_job_is_done_wherever_its_node_loses_its_connection() {
    at_each_point(Fault::Cut);
}

#[test]
fn a_job_is_done_wherever_its_node_is_killed() {
    at_each_point(Fault::Kill);
}

#[test]
fn a_job_is_done_wherever_its_node_freezes() {
    at_each_point(Fault::Freeze);
}

fn at_each_point(fault: Fault) {
    let server = Postgres::new();
    let database = Database::at(server.url());
    let script = Script::rehearse(&server, &database);
    each(script.points(), |point| {
        interrupt(&Cluster::new(&database), &Proxy::new(&server), &script, point, fault);
    });
}

impl Fault {
    /// Returns the victim, unless it is dead.
    pub fn strike(self, victim: Node, proxy: &Proxy) -> Option<Node> {
        match self {
            Self::Cut => {
                proxy.cut();
                Some(victim)
            }
            Self::Kill => {
                victim.kill();
                proxy.cut();
                None
            }
            Self::Freeze => {
                victim.freeze();
                Some(victim)
            }
        }
    }
}

impl Script {
    /// Learns the statements from an undisturbed run, so that the points follow the code.
    fn rehearse(server: &Postgres, database: &Database) -> Self {
        let (cluster, proxy) = (Cluster::new(database), Proxy::new(server));
        // The lease is in each `BEGIN`.
        let mut node = cluster.node("node").via(proxy.url()).lease(SHORT_LEASE).start();
        node.add(Plan::now("job"));
        cluster.record("job");
        Self(["INSERT INTO scheduler_jobs", "nextval", "INSERT INTO scheduler_runs"].map(|mark| {
            let mut all = proxy.transactions().into_iter();
            all.find(|own| own.iter().any(|statement| statement.contains(mark))).expect(mark)
        }))
    }

    fn points(&self) -> impl Iterator<Item = Point> {
        [Stage::Claim, Stage::Completion].into_iter().flat_map(|stage| {
            (0..self.0[stage as usize].len()).flat_map(move |statement| {
                [false, true].map(|is_delivered| Point { stage, statement, is_delivered })
            })
        })
    }

    fn trap(&self, Point { stage, statement, is_delivered }: Point) -> Trap {
        let at = self.0[stage as usize][..=statement].to_vec();
        Trap { after: self.0[stage as usize - 1].clone(), at, is_delivered }
    }
}

fn interrupt(cluster: &Cluster, proxy: &Proxy, script: &Script, point: Point, fault: Fault) {
    let mut victim = cluster.node("victim").via(proxy.url()).lease(SHORT_LEASE).start();
    let trap = script.trap(point);
    let is_committed = point.is_delivered && trap.at.last().unwrap() == "COMMIT";
    proxy.set(trap);
    // On a busy machine the server may end the transaction for being idle.
    wait_until("the job to be added", || {
        victim.try_ask(Order::Add(vec![Plan::now("job")])).is_ok()
    });
    wait_until("the trap to spring", || proxy.has_sprung());

    let survivor = fault.strike(victim, proxy);
    // A node that has only lost its connection needs no help.
    let heir = (fault != Fault::Cut).then(|| cluster.node("heir").start());
    let record = cluster.record("job");
    assert!(matches!(record.verdict, Verdict::Succeeded { .. }), "{record:?}");

    // Whatever the victim still had to say now arrives, and must change nothing.
    proxy.heal();
    survivor.iter().for_each(Node::thaw);
    survivor.into_iter().chain(heir).for_each(Node::stop);
    check(cluster, SHORT_LEASE);

    let attempts = cluster.attempts("job");
    let ran_on = |node| attempts.iter().any(|attempt| attempt.node == node);
    let last = attempts.last().unwrap();
    assert_eq!(record.verdict, Verdict::Succeeded { fence: last.fence });
    // A `BEGIN` doesn't say what it begins, so the trap may have caught some other transaction.
    if fault != Fault::Cut && point.statement > 0 {
        let expected = match point.stage {
            Stage::Claim => (false, true),
            Stage::Completion => (true, !is_committed),
        };
        assert_eq!((ran_on("victim"), ran_on("heir")), expected);
    }
}
