//! `scheduler console`.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use scheduler_runtime::Job;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::support::*;

const ON_A_FREE_PORT: [&str; 3] = ["console", "--listen", "127.0.0.1:0"];

/// Returns the address that it printed.
async fn start(command: &mut Command) -> (Child, String) {
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    let line = patiently(lines.next_line()).await.unwrap().expect("it has ended");
    (child, line.rsplit(' ').next().unwrap().to_owned())
}

async fn stop(child: Child, signal: Signal) {
    kill(Pid::from_raw(child.id().unwrap().try_into().unwrap()), signal).unwrap();
    let output = patiently(child.wait_with_output()).await.unwrap();
    assert!(
        output.status.success() && output.stdout.is_empty() && output.stderr.is_empty(),
        "{output:?}"
    );
}

fn status(method: &str, url: String, token: &str) -> u16 {
    let request = ureq::http::Request::builder().method(method).uri(url);
    let request = request.header("authorization", format!("Bearer {token}")).body("").unwrap();
    let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build();
    agent.new_agent().run(request).unwrap().status().as_u16()
}

#[tokio::test]
async fn it_serves_under_a_random_token_and_is_no_node() {
    let site = Site::new();
    site.node([Job::for_handler("report", "idle")]).await.shutdown().await;
    let (child, url) = start(&mut site.program(&ON_A_FREE_PORT)).await;
    let (root, token) = url.split_once("#token=").unwrap();

    assert_eq!(token.len(), 32);
    assert_eq!(status("POST", format!("{root}api/job/run?id=report"), "wrong"), 401);
    assert_eq!(status("POST", format!("{root}api/job/run?id=report"), token), 202);
    site.ask(&["show", "report"]).await.prints("Waiting");
    site.ask(&["nodes"]).await.remarks("No live nodes");

    let taken = root.trim_start_matches("http://").trim_end_matches('/');
    site.ask(&["console", "--listen", taken]).await.exits(7).remarks("can't listen");
    stop(child, Signal::SIGINT).await;
}

#[tokio::test]
async fn it_can_be_read_only_and_keeps_a_given_token_to_itself() {
    let site = Site::new();
    site.node([Job::for_handler("report", "idle")]).await.shutdown().await;
    let mut command = site.program(&ON_A_FREE_PORT);
    finish(command.env("SCHEDULER_CONSOLE_TOKEN", " ")).await.exits(2).remarks("blank");

    let (child, root) =
        start(command.arg("--read-only").env("SCHEDULER_CONSOLE_TOKEN", "sesame")).await;
    assert!(root.ends_with('/'), "{root}");
    assert_eq!(status("POST", format!("{root}api/job/pause?id=report"), "sesame"), 403);
    assert_eq!(status("GET", format!("{root}api/job?id=report"), "sesame"), 200);
    stop(child, Signal::SIGTERM).await;
}
