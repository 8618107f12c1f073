use std::collections::HashSet;
use std::process::Command;

use nix::sys::signal::Signal::{SIGINT, SIGKILL};

use crate::program::{Program, build};

fn example(name: &str) -> Command {
    Command::new(build(&["--example", name]))
}

#[test]
fn the_quickstart_shows_four_jobs_and_drains_on_ctrl_c() {
    let mut program = Program::start(&mut example("quickstart"));
    program.expect(" cron ");
    program.expect("starts its");
    program.expect("starts its");
    program.signal(SIGINT);
    let exit = program.exit();
    let count = |text| exit.lines.iter().filter(|line| line.contains(text)).count();
    assert!(count("fixed_rate") > 1 && count("fixed_delay") > 0, "{:#?}", exit.lines);
    assert_eq!(count("starts its"), count("ends its"));
    let overlapping: Vec<_> =
        exit.lines.iter().filter(|line| line.contains("overlapping")).collect();
    assert!(
        overlapping.windows(2).any(|pair| pair.iter().all(|line| line.contains("starts"))),
        "{overlapping:#?}"
    );
    assert_eq!(
        (exit.code, exit.lines.last().unwrap().as_str()),
        (Some(0), "Every run has finished.")
    );
}

#[test]
fn the_service_makes_jobs_from_requests_and_stops_with_its_scheduler() {
    let mut program = Program::start(example("service").env("PORT", "0"));
    let address = program.expect("listening on").replace("listening on ", "");
    let agent: ureq::Agent =
        ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
    let url = |id: u32| format!("http://{address}/reminders/{id}");
    let put = |id, seconds: u64| {
        let body = format!(r#"{{"text": "call back", "in_seconds": {seconds}}}"#);
        agent.put(url(id)).content_type("application/json").send(body).unwrap().status()
    };
    assert_eq!([put(1, 3600), put(1, 3600), put(2, u64::MAX), put(3, 0)], [201, 409, 422, 201]);
    program.expect(r#"remind/3: "call back""#);
    assert!(
        agent
            .get(url(1))
            .call()
            .unwrap()
            .body_mut()
            .read_to_string()
            .unwrap()
            .contains(r#""sent":false"#)
    );
    assert_eq!([(); 2].map(|()| agent.delete(url(1)).call().unwrap().status()), [204, 404]);
    program.signal(SIGINT);
    program.expect("stopped; 0 runs were cut off");
    assert_eq!(program.exit().code, Some(0));
}

#[test]
fn the_middleware_example_runs_a_slot_on_one_machine_and_vetoes_it_on_the_other() {
    let exit = Program::start(&mut example("middleware")).exit();
    assert_eq!((exit.code, exit.lines.len()), (Some(0), 4));
    for text in ["succeeded, output Some(String(\"12 rows\"))", "vetoed: the lock is taken"] {
        assert!(exit.lines.iter().any(|line| line.contains(text)), "{:#?}", exit.lines);
    }
}

#[test]
fn the_sources_example_adds_edits_and_deletes_an_object_of_each_mode() {
    let exit = Program::start(&mut example("sources")).exit();
    for text in ["messages/report says", "every 900 ms", "launch is marked handled: it succeeded"] {
        assert!(exit.lines.iter().any(|line| line.contains(text)), "{:#?}", exit.lines);
    }
    assert_eq!((exit.code, exit.lines.last().unwrap().as_str()), (Some(0), "0 jobs are left"));
}

#[test]
fn the_workflow_example_retries_a_step_and_succeeds() {
    let mut program = Program::start(&mut example("workflow"));
    program.expect("`best` fails, and will be retried");
    program.expect("the workflow succeeded");
    assert_eq!(program.exit().code, Some(0));
}

#[test]
fn the_opentelemetry_example_continues_each_request_s_trace_in_its_runs() {
    let exit = Program::start(&mut example("opentelemetry")).exit();
    assert_eq!(exit.code, Some(0), "{}", exit.errors);

    let spans = Vec::from_iter(exit.lines.iter().map(|line| {
        let words = Vec::from_iter(line.splitn(7, ' '));
        let ["trace", trace, "span", id, "parent", parent, name] = words[..] else {
            panic!("{line}")
        };
        (trace, id, parent, name)
    }));
    let mut paths = Vec::from_iter(spans.iter().map(|&(trace, _, mut parent, name)| {
        let mut path = name.to_owned();
        while parent != "0000000000000000" {
            let above = spans.iter().find(|own| (own.0, own.1) == (trace, parent));
            let above = above.unwrap_or_else(|| panic!("{path} has no parent in its trace"));
            (path, parent) = (format!("{} > {path}", above.3), above.2);
        }
        path
    }));
    paths.sort();
    let expected = [
        "POST /orders",
        "POST /orders > charge",
        "POST /orders > receipt",
        "POST /orders > receipt > smtp",
        "POST /users",
        "POST /users > welcome",
        "POST /users > welcome > smtp",
    ];
    assert_eq!(paths, expected);
    assert_eq!(HashSet::<_>::from_iter(spans.iter().map(|own| own.0)).len(), 2);
}

#[test]
fn the_map_reduce_example_repeats_only_the_item_that_failed() {
    let exit = Program::start(&mut example("map_reduce")).exit();
    let [failure, item, sum, retry] = &exit.lines[..] else { panic!("{:#?}", exit.lines) };
    assert!(failure.contains("1 of 10000 items") && item.contains("424200"), "{failure}, {item}");
    assert_eq!(
        [sum, retry],
        ["there are 78498 primes", "the retry succeeded, after 10001 calls in all"]
    );
    assert_eq!(exit.code, Some(0));
}

#[test]
fn the_onboarding_example_mails_tips_to_one_user_and_a_reminder_to_the_other() {
    let exit = Program::start(&mut example("onboarding")).exit();
    let mut mails =
        Vec::from_iter(exit.lines.iter().filter_map(|line| line.strip_prefix("mailing ")));
    mails.sort_unstable();
    assert_eq!(mails, ["user-1: tips", "user-1: welcome", "user-2: reminder", "user-2: welcome"]);
    assert_eq!(exit.code, Some(0));
}

#[test]
fn the_background_example_retries_deduplicates_and_cancels() {
    let exit = Program::start(&mut example("background")).exit();
    for text in [
        "the welcome succeeded at attempt 2",
        "the second export is a duplicate: true",
        r#"the export left "acme.csv""#,
        "reminder/42 waits for Time",
        "the reminder was cancelled",
    ] {
        assert!(exit.lines.iter().any(|line| line.contains(text)), "{:#?}", exit.lines);
    }
    assert_eq!(exit.code, Some(0));
}

#[test]
fn the_webhooks_example_bills_each_hook_once_and_lets_none_wait_for_the_import() {
    let exit = Program::start(&mut example("webhooks")).exit();
    let line = |text| exit.lines.iter().position(|line| line.contains(text)).expect(text);
    assert!(line("globex has").max(line("a fraud alert")) < line("order 40"), "{:#?}", exit.lines);
    assert!(line("initech asks") < line("initech has"));
    assert_eq!((exit.code, line("43 webhooks were billed")), (Some(0), exit.lines.len() - 1));
}

#[test]
fn the_console_example_prints_an_address_that_serves_the_page() {
    let mut program = Program::start(example("console").arg("0"));
    let address = program.expect("The console is at").replace("The console is at ", "");
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let get =
        |path| agent.get(format!("{address}{path}")).call().unwrap().body_mut().read_to_string();
    assert!(get("/").unwrap().contains("<title>"));
    assert!(get("/api/jobs").unwrap().contains("load-warehouse"));
}

#[test]
fn the_cluster_example_recovers_the_run_of_a_node_that_is_killed() {
    let directory = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}/jobs.db", directory.path().display());
    let mut first = Program::start(example("cluster").env("DATABASE_URL", &url));
    let started = first.expect("starts under fence");
    let mut second = Program::start(example("cluster").env("DATABASE_URL", &url));
    first.signal(SIGKILL);
    let (run, _) = started.rsplit_once(' ').unwrap();
    assert_ne!(second.expect(run), started);
}

#[test]
fn the_durable_example_counts_on_after_it_is_killed() {
    let directory = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}/jobs.db", directory.path().display());
    let mut first = Program::start(example("durable").arg(&url));
    first.expect("this is run 2,");
    // It is then between runs, so the next process has no lease to wait out.
    std::thread::sleep(std::time::Duration::from_secs(1));
    first.signal(SIGKILL);
    first.exit();

    let mut second = Program::start(example("durable").arg(&url));
    assert!(!second.expect("this is run").contains("run 1,"));
    second.signal(SIGINT);
    assert_eq!(second.exit().code, Some(0));
}
