//! A node that fails before and after each round trip of the transaction that ends a step and
//! releases the next.

use scheduler_store_tests::protocol::{Order, Plan, StepPlan, Verdict};
use scheduler_store_tests::{Postgres, Proxy};

use crate::checker::check;
use crate::harness::{Cluster, Database, Point, SHORT_LEASE, Script, Submission, each};
use crate::interruptions::{Fault, spring};

#[test]
fn a_workflow_goes_on_wherever_a_release_is_cut_off_killed_or_frozen() {
    let server = Postgres::new();
    let database = Database::at(server.url());
    let mut cases = Vec::new();
    for submission in Submission::ALL {
        let script = Script::rehearse(&server, &database, chain(submission));
        let opening = script.find(&["INSERT INTO scheduler_workflows"]);
        let release = script.find(&["INSERT INTO scheduler_steps", "INSERT INTO scheduler_queue"]);
        cases.extend(script.points(opening, release).into_iter().map(|point| (submission, point)));
    }
    for fault in [Fault::Cut, Fault::Kill, Fault::Freeze] {
        each(cases.iter().map(|case| (fault, case)), |(fault, (submission, point))| {
            interrupt(&Cluster::new(&database), &Proxy::new(&server), *submission, point, fault);
        });
    }
}

fn chain(submission: Submission) -> Order {
    let steps = [StepPlan::new("first", &[]), StepPlan::new("second", &["first"])];
    submission.order(vec![Plan::now("job").with_steps(steps)])
}

fn interrupt(
    cluster: &Cluster,
    proxy: &Proxy,
    submission: Submission,
    point: &Point,
    fault: Fault,
) {
    let victim = spring(cluster, proxy, point, chain(submission));
    let record = fault.strike(victim, cluster, proxy);
    assert_eq!(record.verdict, Verdict::Completed);
    check(cluster, SHORT_LEASE);

    if fault != Fault::Cut && !point.is_ambiguous {
        let ran_on = |node: &str| cluster.nodes_of("job", "first").contains(&node.into());
        assert_eq!((ran_on("victim"), ran_on("heir")), (true, !point.is_committed));
    }
}
