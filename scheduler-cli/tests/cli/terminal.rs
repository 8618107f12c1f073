//! What the program does only on a terminal: it shows progress, and asks.

use std::fs::File;
use std::io::{Read, Write};

use nix::pty::openpty;
use tokio::process::Child;

use crate::bulk::after_an_outage;
use crate::logs::start_export;
use crate::support::*;

/// Starts the program with a terminal for its input and its remarks, and waits until it shows `text`.
async fn until_shown(site: &Site, arguments: &[&str], text: &'static str) -> (Child, File) {
    let pty = openpty(None, None).unwrap();
    let input = pty.slave.try_clone().unwrap();
    let child = site.program(arguments).stdin(input).stderr(pty.slave).spawn().unwrap();
    let mut terminal = File::from(pty.master);
    let read = tokio::task::spawn_blocking(move || {
        let (mut shown, mut byte) = (Vec::new(), [0]);
        while !shown.ends_with(text.as_bytes()) {
            let result = terminal.read_exact(&mut byte);
            assert!(result.is_ok(), "no {text:?} in {:?}", String::from_utf8_lossy(&shown));
            shown.extend(byte);
        }
        terminal
    });
    (child, patiently(read).await.unwrap())
}

#[tokio::test]
async fn a_wait_shows_progress_on_a_terminal_and_nowhere_else() {
    let site = Site::new();
    let (_node, run, gate) = start_export(&site, 0).await;
    let id = run.run_id().to_string();
    let bar = "\r[#####---------------] 30 of 120 (25%)";
    let (mut child, _terminal) = until_shown(&site, &["wait", &id], bar).await;

    let piped = site.ask(&["wait", &id, "--timeout", "300ms"]).await.exits(6);
    assert!(!piped.err.contains("30 of"), "{piped:?}");
    gate.add_permits(1);
    assert_eq!(patiently(child.wait()).await.unwrap().code(), Some(1));
}

#[tokio::test]
async fn a_bulk_change_is_made_only_on_a_yes() {
    let site = Site::new();
    let _node = after_an_outage(&site).await;
    for (answer, code, waiting) in [("\n", 7, 0), (" Yes\n", 0, 2)] {
        let question = "This will retry 2 runs. Go ahead? [y/N] ";
        let (mut child, mut terminal) = until_shown(&site, &["retry-all"], question).await;
        terminal.write_all(answer.as_bytes()).unwrap();
        assert_eq!(patiently(child.wait()).await.unwrap().code(), Some(code));
        assert_eq!(site.ask(&["pending"]).await.first_column().len(), waiting);
    }
}
