//! Steps that wait, and the dialog that sends a signal.

use std::time::Duration;

use axum::http::StatusCode;
use scheduler_console::Console;
use scheduler_runtime::{Job, RunId, Step, WorkflowRun};
use serde_json::json;
use tokio::sync::oneshot;

use crate::page::Page;
use crate::site::Site;

const DAY: Duration = Duration::from_secs(86_400);

fn view(site: &Site, run: RunId) -> Option<WorkflowRun> {
    site.runtime.block_on(site.scheduler.workflow_run(run)).unwrap()
}

fn open_order(site: &Site) -> (Page, RunId) {
    let steps = [
        Step::signal("paid").timeout(3 * DAY),
        Step::signal("<b>packed").after(["paid"]),
        Step::sleep("settle", 2 * DAY).after(["<b>packed"]),
    ];
    site.add(Job::workflow("order", steps));
    let (page, run) = (site.open("/nodes"), site.start_run("order"));
    page.wait_for("the run to start", || view(site, run).is_some());
    page.visit(&site.address(&format!("/workflow?id={run}")));
    (page, run)
}

#[test]
fn a_wait_says_until_when_and_signals_are_sent_early_and_in_time() {
    let site = Site::new();
    let (page, run) = open_order(&site);
    page.sees_in(".step-details", "Waits for the signal paid");
    page.sees_in(".step-details", "in 2d 23h");
    page.paints(".step", "Signal · 2d 23h left");
    page.sees_in(".about", "Waiting");
    assert!(!page.text().contains("waits for a node"));

    page.click("<b>packed: Pending");
    page.click("Send signal <b>packed");
    page.sees_in("#dialog", "Send the signal <b>packed");
    page.fill("Value", "{box");
    page.click("Send");
    page.sees_in("#dialog", "the value is not JSON");
    page.fill("Value", r#"{"box": 18446744073709551615}"#);
    page.click("Send");
    page.sees_in("#toasts", "Sent the signal <b>packed.");

    page.visit(&site.address("/pending"));
    page.sees_in(".pending-runs", "The signal paid");
    page.sees_in(".pending-runs", "times out in");
    let step = view(&site, run).unwrap().steps()[0].run_id();
    page.visit(&site.address(&format!("/run?id={step}")));
    page.click("Send signal paid");
    page.click("Send");
    page.sees_in(".about", "Succeeded");
    page.click("View graph");
    page.sees_in(".step-details", "Wakes");
    page.paints(".step", "Sleep · 1d 23h left");
    page.click("<b>packed: Succeeded");
    page.sees_in(".step-details", "18446744073709551615");
    page.has(0, "[aria-label^='Send signal'], main b");
}

#[test]
fn a_signal_that_is_refused_or_unanswered_is_not_said_to_be_sent() {
    let site = Site::new();
    let (page, run) = open_order(&site);
    page.click("Send signal paid");
    page.fill("Value", "2");
    site.front.answers.lock().insert("run/signal", (StatusCode::BAD_GATEWAY, json!({})));
    page.click("Send");
    page.sees_in("#dialog", "The signal may have been sent");
    site.front.answers.lock().clear();

    site.runtime.block_on(site.scheduler.signal(run, "paid", 1)).unwrap();
    page.click("Send");
    page.sees_in("#dialog", "already, with another value");
    assert_eq!(page.count(".toast"), 0);

    // A refusal that comes once the dialog asks something else is told apart from it.
    let (open, gate) = oneshot::channel();
    *site.front.gate.lock() = Some(("run/signal", gate));
    page.click("Send");
    page.click("Cancel");
    page.click("Send signal <b>packed");
    open.send(()).unwrap();
    page.until("document.querySelector('.toast.bad')?.textContent.includes('another value')");
    page.sees_in("dialog[open]", "Send the signal <b>packed");
    assert_eq!(page.count("#dialog .error"), 0);
}

#[test]
fn a_read_only_console_offers_no_signal() {
    let site = Site::with(|scheduler| Console::guarded_by_app(scheduler).read_only(true));
    let (page, _) = open_order(&site);
    page.sees_in(".step-details", "Waits for the signal paid");
    assert_eq!(page.count("main button"), 0);
}
