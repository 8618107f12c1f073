//! Run now makes one run, and says only what is known of it.

use axum::extract::Request;
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use scheduler_console::Console;
use scheduler_runtime::Job;
use serde_json::json;

use crate::page::Page;
use crate::site::{Site, serve, wait_for_cancel};

/// Its runs never end, so each that was asked for is still going or waiting.
fn with_slow_job() -> Site {
    let site = Site::new();
    site.add(Job::new("slow", wait_for_cancel));
    site
}

fn runs_asked_for(site: &Site) -> usize {
    let job = site.job("slow").unwrap();
    job.running().len() + job.waiting().len()
}

#[test]
fn a_run_is_given_data_and_a_mistake_in_it_loses_nothing() {
    let site = Site::new();
    site.add(Job::for_handler("report", "fail").data("as usual"));
    let page = site.open("/job?id=report");
    page.click("Run with data report");
    page.fill("Data for this run", "\"just once");
    page.click("Run");
    page.sees_in("dialog", "The data is not JSON");
    assert_eq!(page.eval("document.activeElement.value"), "\"just once");
    page.fill("Data for this run", "\"just once\"");
    page.click("Run");
    page.sees_in("#toasts", "Started report");
    page.sees_in("[aria-label=History]", "just once");
    let job = site.job("report").unwrap();
    assert_eq!((job.stats().runs(), job.data()), (1, Some(&json!("as usual"))));
}

#[test]
fn a_held_enter_asks_for_one_run() {
    let site = with_slow_job();
    let page = site.open("/job?id=slow");
    let button = "document.querySelector('[aria-label=\"Run now slow\"]')";
    let key = |kind: &str, repeats: bool| {
        page.until(&format!("{button}?.ariaDisabled === 'false'"));
        page.eval(&format!("{button}.focus()"));
        let key = json!({
            "type": kind, "key": "Enter", "windowsVirtualKeyCode": 13, "text": "\r",
            "autoRepeat": repeats,
        });
        page.devtools("Input.dispatchKeyEvent", key);
    };
    key("keyDown", false);
    page.sees_in("#toasts", "Started slow");
    (0..3).for_each(|_| key("keyDown", true));
    key("keyUp", false);
    assert_eq!(runs_asked_for(&site), 1);

    key("keyDown", false);
    page.sees_in("#toasts", "waiting its turn");
    key("keyUp", false);
    assert_eq!(runs_asked_for(&site), 2);
}

#[test]
fn a_lost_answer_says_that_the_run_may_have_started() {
    let time_out: fn() -> Response = || StatusCode::GATEWAY_TIMEOUT.into_response();
    // The browser itself sends a request again if a connection that it has used before is closed.
    let hang_up: fn() -> Response = || std::panic::resume_unwind(Box::new(()));
    for lose in [time_out, hang_up] {
        let site = with_slow_job();
        let losing = from_fn(move |request: Request, next: Next| async move {
            let is_change = request.method() == Method::POST;
            let response = next.run(request).await;
            if is_change { lose() } else { response }
        });
        let router = Console::guarded_by_app(site.scheduler.clone()).router().layer(losing);
        let page = Page::open(&format!("{}/#/job?id=slow", serve(&site.runtime, router)));
        page.click("Run now slow");
        page.sees_in("#toasts", "A run of slow may have started");
        assert_eq!(runs_asked_for(&site), 1);
        page.click("Pause slow");
        page.sees_in("#toasts", "Pause may have gone through");
        assert!(!page.eval("toasts.innerText").to_string().contains("failed"));
    }
}
