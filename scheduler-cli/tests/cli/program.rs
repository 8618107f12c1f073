//! What holds for every command.

use tokio::net::TcpListener;

use crate::support::*;

#[tokio::test]
async fn help_and_completions_name_the_commands() {
    scheduler(&["--help"]).await.exits(0).prints("migrate").prints("Exit codes");
    scheduler(&[]).await.exits(2).remarks("migrate");
    for shell in ["bash", "zsh", "fish"] {
        scheduler(&["completions", shell]).await.exits(0).prints("read-only");
    }
}

#[tokio::test]
async fn errors_are_json_when_json_is_asked_for() {
    let site = Site::new();
    for (arguments, code, kind) in [
        (&["--json", "jbos"][..], 2, "invalid"),
        (&["next", "61 * * * *", "--json"], 2, "invalid"),
        (&["jobs", "--json", "--store", " "], 2, "invalid"),
        (&["jobs", "--json"], 4, "unavailable"),
    ] {
        let said = site.ask(arguments).await.exits(code);
        assert_eq!(said.json()["error"]["kind"], kind);
        assert_eq!(said.err, "");
    }
}

#[tokio::test]
async fn only_migrate_creates_a_database() {
    let site = Site::new();
    for arguments in
        [&["jobs"][..], &["health"], &["run", "job"], &["console", "--listen", "127.0.0.1:0"]]
    {
        site.ask(arguments).await.exits(4).remarks("no such file");
    }
    assert_eq!(site.directory.path().read_dir().unwrap().count(), 0);

    scheduler(&["migrate", "--store", &site.url]).await.exits(0);
    site.ask(&["migrate"]).await.exits(0).prints("up to date");
    assert_eq!(site.ask(&["jobs"]).await.exits(0).remarks("No such jobs").out, "");
}

#[tokio::test]
async fn no_password_is_ever_printed() {
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = server.local_addr().unwrap();
    tokio::spawn(async move { while server.accept().await.is_ok() {} });

    let url = format!("postgres://me:hunter2@{address}/jobs");
    for (arguments, code) in [
        (&["--help"][..], 0),
        (&["jobs", "--help"], 0),
        (&["jobs"], 4),
        (&["migrate", "--json"], 4),
        (&["jobs", "--store", &format!("{url}?pasword=hunter2")], 2),
        (&["jobs", "--store", &url.replace("postgres", "mysql")], 2),
        (&["jobs", &format!("--stor={url}")], 2),
        (&["nodes", &url], 2),
        (&[&url], 2),
    ] {
        let said = finish(program(arguments).env("SCHEDULER_STORE", &url)).await.exits(code);
        assert!(!format!("{said:?}").contains("hunter2"), "{said:?}");
    }
}

#[tokio::test]
async fn a_closed_pipe_is_no_error() {
    for arguments in [
        &["next", "@hourly"][..],
        &["--json", "next", "@hourly"],
        &["completions", "zsh"],
        &["--help"],
    ] {
        let (_, writer) = std::io::pipe().unwrap();
        assert_eq!(finish(program(arguments).stdout(writer)).await.exits(0).err, "");
    }
    let (_, writer) = std::io::pipe().unwrap();
    finish(program(&["next", "nonsense"]).stderr(writer)).await.exits(2);
}
