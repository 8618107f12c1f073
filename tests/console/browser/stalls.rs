//! The page while the database hangs, and once it returns.

use std::time::{Duration, Instant};

use axum::http::StatusCode;
use serde_json::json;
use tokio::sync::oneshot;

use crate::page::Page;
use crate::site::Site;

/// Holds up the page's next request for the nodes, until the sender is dropped.
fn stall(site: &Site, page: &Page) -> oneshot::Sender<()> {
    let (release, gate) = oneshot::channel();
    *site.front.gate.lock() = Some(("nodes", gate));
    site.run("tidy");
    page.wait_for("the page's request", || site.front.gate.lock().is_none());
    release
}

/// Both of the waits that these tests rule out last 30 s.
const SOON: Duration = Duration::from_secs(20);

#[test]
fn one_slow_answer_does_not_put_off_the_next() {
    let site = Site::new();
    let page = site.open("/nodes");
    page.sees("This scheduler has no store");
    let release = stall(&site, &page);
    // To the page, the answer takes 30 s, and comes before any node has been heard from again.
    page.eval(
        "(performance.now = ((now) => () => now() + 30_000)(performance.now.bind(performance)))",
    );
    let nobody = json!({ "has_store": true, "nodes": [] });
    site.front.answers.lock().insert("nodes", (StatusCode::OK, nobody));
    drop(release);
    page.sees("No job runs until");

    site.front.answers.lock().clear();
    let returned = Instant::now();
    page.sees("This scheduler has no store");
    assert!(returned.elapsed() < SOON, "it took {:?}", returned.elapsed());
}

#[test]
fn a_request_that_hangs_hides_neither_the_outage_nor_its_end() {
    let site = Site::new();
    let page = site.open("/nodes");
    page.sees("This scheduler has no store");
    let _never_answered = stall(&site, &page);
    let began = Instant::now();
    let error = json!({ "error": { "kind": "unavailable", "message": "no answer within 2s" } });
    *site.front.outage.lock() = Some((StatusCode::SERVICE_UNAVAILABLE, error));
    page.paints("#banner", "The store can't be reached");

    *site.front.outage.lock() = None;
    page.has(0, "#banner *");
    assert!(began.elapsed() < SOON, "it took {:?}", began.elapsed());
}
