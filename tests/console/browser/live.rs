use axum::http::StatusCode;
use serde_json::json;

use crate::site::{ERROR, Site};

#[test]
fn a_run_appears_and_leaves_the_focus_and_what_is_open_alone() {
    let site = Site::new();
    site.run("tidy");
    let page = site.open("/runs");
    page.click("Details");
    site.run("backup");
    page.sees_in("tbody tr", ERROR);
    page.has(1, "tr:nth-child(2) details[open] summary:focus");
}

#[test]
fn selected_text_is_not_redrawn() {
    let site = Site::new();
    site.run("backup");
    let page = site.open("/");
    page.sees(ERROR);
    page.eval("getSelection().selectAllChildren(document.querySelector('.error'))");
    site.runtime.block_on(site.scheduler.remove("backup")).unwrap();
    page.sees("Held while text is selected");
    assert_eq!(page.eval("String(getSelection()).trim()"), ERROR);
    page.click("1h");
    page.sees("No job is failing");
}

#[test]
fn an_outage_is_shown_and_the_page_recovers() {
    let site = Site::new();
    let page = site.open("/jobs");
    page.sees("backup");
    *site.front.outage.lock() = Some((StatusCode::BAD_GATEWAY, json!("from a proxy")));
    page.click("Failing");
    page.sees_in("#banner", "The server can't be reached");
    assert!(page.text().contains("backup"));

    let error = json!({ "error": { "kind": "unavailable", "message": "connection refused" } });
    *site.front.outage.lock() = Some((StatusCode::SERVICE_UNAVAILABLE, error));
    page.click("Nodes");
    page.sees_in("#banner", "The store can't be reached");

    *site.front.outage.lock() = None;
    site.run("tidy");
    page.sees("This scheduler has no store");
    page.has(0, "#banner *");
}
