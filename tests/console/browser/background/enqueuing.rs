//! The form that enqueues a run.

use axum::extract::Request;
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use scheduler_console::Console;
use scheduler_runtime::{PendingRunFilter, RunStatus};

use super::later;
use crate::page::Page;
use crate::site::{Site, serve};

fn pending(site: &Site) -> Vec<RunStatus> {
    let page = site.runtime.block_on(site.scheduler.pending_runs(PendingRunFilter::new()));
    page.unwrap().into_iter().collect()
}

#[test]
fn a_run_is_enqueued_with_data_and_policies_and_then_shown() {
    let site = Site::new();
    let page = site.open("/runs");
    page.click("Enqueue");
    page.fill("Handler", "fail");
    page.fill("Data", "\"<b>no</b>\"");
    page.fill("Retries", "2");
    page.fill("First backoff", "1ms");
    page.click("Enqueue run");
    page.sees_in("#toasts", "Enqueued fail/");
    page.sees_in(".about", "Failed");
    page.sees_in(".faults", "<b>no</b>");
    page.sees_in(".facts", "Attempts\n3");
}

#[test]
fn a_mistake_is_pointed_out_and_loses_nothing() {
    let site = Site::new();
    let page = site.open("/enqueue");
    let refused = |name: &str, words: &str| {
        page.click("Enqueue run");
        page.sees_in(".mistake", words);
        assert_eq!(page.eval("document.activeElement.name"), name);
    };
    page.fill("Id", "mail/1");
    page.fill("Data", "{");
    refused("data", "not JSON");
    page.fill("Data", "{}");
    page.fill("Start", "After");
    refused("delay", "fill this in");
    page.fill("Delay", "30");
    refused("delay", "give a unit");
    page.fill("Start", "At");
    page.fill("Time", "tomorrow");
    refused("at", "not a date");
    page.fill("Time", "2090-01-01 09:00");
    assert_eq!(page.count(".mistake"), 0);
    page.fill("Zone", "Asia/Tokio");
    refused("zone", "Asia/Tokio");
    page.fill("Zone", "Asia/Tokyo");
    page.fill("Retries", "many");
    refused("retries", "whole number");
    assert!(pending(&site).is_empty());

    page.fill("Retries", "1");
    page.click("Enqueue run");
    page.sees_in("h1", "A run of mail/1");
    let due = pending(&site)[0].next_attempt_at().unwrap();
    assert_eq!(due.to_rfc3339(), "2090-01-01T00:00:00+00:00");
}

#[test]
fn a_duplicate_says_that_nothing_was_enqueued() {
    let site = Site::new();
    let first = site.enqueue(later("mail/1"));
    let page = site.open("/enqueue");
    page.fill("Id", "mail/1");
    page.click("Enqueue run");
    page.sees("Nothing was enqueued");
    assert_eq!(page.eval("toasts.innerText"), "");
    page.click("Open that run");
    page.sees_in(".about", &first.to_string());
    assert_eq!(pending(&site).len(), 1);
}

#[test]
fn a_lost_answer_says_that_the_run_may_have_been_enqueued() {
    let time_out: fn() -> Response = || StatusCode::GATEWAY_TIMEOUT.into_response();
    // The browser itself sends a request again if a connection that it has used before is closed.
    let hang_up: fn() -> Response = || std::panic::resume_unwind(Box::new(()));
    for lose in [time_out, hang_up] {
        let site = Site::new();
        site.runtime.block_on(site.scheduler.pause_all()).unwrap();
        let losing = from_fn(move |request: Request, next: Next| async move {
            let is_change = request.method() == Method::POST;
            let response = next.run(request).await;
            if is_change { lose() } else { response }
        });
        let router = Console::guarded_by_app(site.scheduler.clone()).router().layer(losing);
        let page = Page::open(&format!("{}/#/enqueue", serve(&site.runtime, router)));
        page.click("Enqueue run");
        page.sees_in(".faults", "may have been enqueued");
        assert_eq!(pending(&site).len(), 1);
    }
}
