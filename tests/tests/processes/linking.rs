use std::process::Command;

use nix::sys::signal::Signal::SIGINT;

use crate::program::{Program, build};

fn assert_runs_the_librarys_job(mut command: Command) {
    let exit = Program::start(&mut command).exit();
    assert_eq!(exit.code, Some(0));
    assert!(exit.lines[0].contains(r#"scheduled job="in_library" next="#), "{:?}", exit.lines);
    assert_eq!(exit.lines[1..], ["the library's job ran"]);
}

#[test]
fn jobs_in_a_library_run_in_a_debug_build() {
    assert_runs_the_librarys_job(Command::new(env!("CARGO_BIN_EXE_linked")));
}

#[test]
fn jobs_in_a_library_run_in_a_release_build_with_lto() {
    assert_runs_the_librarys_job(Command::new(build(&[
        "--profile=lto",
        "--package=scheduler-tests",
        "--bin=linked",
    ])));
}

#[test]
fn a_program_that_never_names_its_library_is_told_how_to_mend_that() {
    let mut program = Program::start(&mut Command::new(env!("CARGO_BIN_EXE_unlinked")));
    let warning = program.expect("found no jobs");
    assert!(warning.contains("WARN") && warning.contains("`use that_crate as _;`"), "{warning}");
    program.signal(SIGINT);
    assert_eq!(program.exit().code, Some(0));
}
