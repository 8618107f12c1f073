//! Logs of a workflow in which `wait` waits for a signal.

use scheduler_store_tests::protocol::{Fact, Reply, Verdict};

use super::workflows::step;
use super::{Rule, Story, story};

fn signalled(value: &str) -> Verdict {
    Verdict::Signalled(value.into())
}

impl Story {
    fn send(self, value: &str, reply: Option<Reply>) -> Self {
        let fact = |reply| Fact::Signal { step: step("wait").slot, value: value.into(), reply };
        self.log(0, 1, fact(None)).log(1, 1, fact(reply))
    }

    fn end_wait(self, verdict: Verdict) -> Self {
        self.record(&step("wait"), 0, verdict)
    }
}

#[test]
fn passes_a_signal_a_timeout_and_a_signal_whose_reply_was_lost() {
    for (story, expected) in [
        (story().send("x", Some(Reply::Acknowledged)).end_wait(signalled("x")), [1, 0, 0]),
        (
            story().send("x", None).send("y", Some(Reply::NotTheFirst)).end_wait(signalled("x")),
            [1, 0, 0],
        ),
        (
            story().send("x", None).send("y", Some(Reply::TooLate)).end_wait(Verdict::TimedOut),
            [0, 1, 1],
        ),
    ] {
        let evidence = story.conclude(Verdict::Completed).evidence();
        assert_eq!(evidence.violations(), []);
        let counts = evidence.counts();
        assert_eq!([counts.signalled, counts.timeouts, counts.late_signals], expected);
    }
}

#[test]
fn finds_an_acknowledged_signal_that_was_lost() {
    let (rule, sent) = (Rule::NoSignalIsLost, || story().send("x", Some(Reply::Acknowledged)));
    sent().end_wait(Verdict::TimedOut).breaks(rule, "TimedOut");
    sent().send("y", Some(Reply::Acknowledged)).end_wait(signalled("y")).breaks(rule, "was sent x");
    (sent().log(0, 0, Fact::Added("job".into())).end_wait(Verdict::Other("Waiting".into())))
        .breaks(Rule::NothingIsLost, "never done");
}

#[test]
fn finds_a_step_that_got_its_signal_and_timed_out() {
    let ended = || story().send("x", Some(Reply::Acknowledged)).end_wait(signalled("x"));
    let followed = Fact::Followed(step("wait").slot, Verdict::TimedOut);
    for fact in [followed, Fact::Finished(step("wait"), Verdict::TimedOut)] {
        ended().log(5, 2, fact).breaks(Rule::WaitsEndOnce, "TimedOut");
    }
}

#[test]
fn finds_a_signal_that_counted_though_it_was_refused_or_never_sent() {
    let (rule, ended) = (Rule::RefusedSignalsDoNotCount, || story().end_wait(signalled("x")));
    ended().send("x", Some(Reply::TooLate)).breaks(rule, "refused as TooLate");
    ended().send("x", Some(Reply::NotTheFirst)).breaks(rule, "refused as NotTheFirst");
    ended().breaks(rule, "never sent");
}
