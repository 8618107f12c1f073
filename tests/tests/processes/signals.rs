use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal::{SIGINT, SIGTERM};

use crate::program::Program;

const CANCELLED: &str = "the run was cancelled: the scheduler is shutting down";
const AN_HOUR: &str = "3600000";

fn started(arguments: [&str; 3]) -> Program {
    let mut program = Program::start(Command::new(env!("CARGO_BIN_EXE_draining")).args(arguments));
    program.expect("started");
    program
}

#[test]
fn either_signal_lets_the_run_finish_on_either_runtime() {
    for (signal, flavour) in
        [(SIGINT, "current"), (SIGINT, "multi"), (SIGTERM, "current"), (SIGTERM, "multi")]
    {
        let mut program = started(["async", flavour, AN_HOUR]);
        program.signal(signal);
        program.expect(CANCELLED);
        program.press_enter();
        let exit = program.exit();
        assert_eq!((exit.code, exit.errors.as_str()), (Some(0), ""));
        assert_eq!(exit.lines, ["started", CANCELLED, "finished"]);
    }
}

#[test]
fn a_signal_that_arrives_twice_counts_once() {
    let mut program = started(["async", "multi", AN_HOUR]);
    program.signal(SIGTERM);
    program.signal(SIGINT);
    program.expect(CANCELLED);
    std::thread::sleep(Duration::from_millis(700));
    program.press_enter();
    let exit = program.exit();
    assert_eq!((exit.code, exit.lines.last().unwrap().as_str()), (Some(0), "finished"));
}

#[test]
fn a_second_signal_ends_the_wait() {
    let mut program = started(["async", "multi", AN_HOUR]);
    program.signal(SIGINT);
    program.expect(CANCELLED);
    std::thread::sleep(Duration::from_millis(600));
    program.signal(SIGINT);
    let exit = program.exit();
    assert_eq!((exit.code, exit.lines.len()), (Some(1), 2));
    assert!(exit.errors.contains(r#"dropped the work of "work""#), "{}", exit.errors);
}

#[test]
fn a_server_hears_the_signal_before_the_scheduler_stops_and_a_second_ends_the_wait() {
    for is_hurried in [false, true] {
        // On one thread, the server is listening before the job starts.
        let mut program = started(["server", "current", AN_HOUR]);
        program.signal(SIGTERM);
        program.expect(CANCELLED);
        if is_hurried {
            std::thread::sleep(Duration::from_millis(600));
            program.signal(SIGTERM);
        } else {
            program.press_enter();
        }
        let exit = program.exit();
        assert_eq!(exit.lines[..4], ["serving", "started", "served", CANCELLED]);
        assert_eq!(exit.code, Some(is_hurried.into()), "{}", exit.errors);
    }
}

#[test]
fn the_process_exits_though_a_plain_function_never_returns() {
    for flavour in ["current", "multi"] {
        let program = started(["plain", flavour, "50"]);
        program.signal(SIGTERM);
        let exit = program.exit();
        assert_eq!((exit.code, exit.lines), (Some(1), vec!["started".to_owned()]));
        assert!(exit.errors.contains(r#"abandoned the work of "work""#), "{}", exit.errors);
    }
}
