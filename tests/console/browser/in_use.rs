//! What the viewer points at, has focused or has opened stays put while the data changes.

use axum::http::StatusCode;
use scheduler_runtime::Job;
use serde_json::json;

use crate::geometry::{Point, button, first, holding};
use crate::page::TAB;
use crate::site::{ERROR, Site};

const MARGIN: Point = Point { x: 3.0, y: 300.0 };

fn add_failing(site: &Site, id: &str) {
    site.add(Job::for_handler(id, "fail").data(ERROR));
    site.run(id);
}

fn remove(site: &Site, id: &str) {
    site.runtime.block_on(site.scheduler.remove(id)).unwrap();
}

#[test]
fn the_button_under_the_pointer_stays_while_rows_come_and_go() {
    let site = Site::new();
    let page = site.open("/jobs");
    let run_now = button("Run now tidy");
    let point = page.point_at(&run_now);

    // The page is at its top and shorter than the window, so it can't simply be scrolled.
    remove(&site, "backup");
    page.until("!document.body.innerText.includes('backup')");
    page.shows_at(&run_now, point);
    (0..3).for_each(|n| site.add(Job::for_handler(format!("mail/{n:02}"), "email")));
    page.sees("mail/02");
    page.shows_at(&run_now, point);

    // These push it onto the next page.
    (3..60).for_each(|n| site.add(Job::for_handler(format!("mail/{n:02}"), "email")));
    page.sees("mail/49");
    page.shows_at(&run_now, point);
    page.click_at(point);
    page.sees_in("#toasts", "tidy");
    page.move_to(MARGIN);
    page.has(50, "tbody tr");
}

#[test]
fn a_job_that_needs_attention_stays_under_the_pointer() {
    let site = Site::new();
    add_failing(&site, "mail");
    add_failing(&site, "news");
    let page = site.open("/");
    let run_now = button("Run now mail");
    let point = page.point_at(&run_now);
    site.run("backup");
    page.sees_in("h1", "3 jobs are failing");
    page.shows_at(&first("h1"), page.middle(&first("h1")));
    page.shows_at(&run_now, point);

    remove(&site, "mail");
    page.sees("2 jobs are failing");
    page.shows_at(&run_now, point);
    let label =
        "getComputedStyle(document.querySelector('[data-unlisted] > *'), '::after').content";
    assert_eq!(page.eval(label), "\"No longer listed\"");
    page.move_to(MARGIN);
    page.until(&format!("!{run_now}"));
}

#[test]
fn no_other_job_slides_under_a_pointer_that_has_just_clicked() {
    let site = Site::new();
    for id in ["backup", "tidy"] {
        site.runtime.block_on(site.scheduler.pause(id)).unwrap();
    }
    let page = site.open("/");
    let point = page.point_at(&button("Resume backup"));
    page.click_at(point);
    page.until(&format!("!{}", button("Resume backup")));
    let Point { x, y } = point;
    assert_eq!(
        page.eval(&format!("document.elementFromPoint({x}, {y}).closest('li')")),
        json!(null)
    );
}

#[test]
fn an_open_run_stays_put_even_once_it_is_off_the_page() {
    for (fragment, page_size) in [("/runs", 50), ("/job?id=tidy", 20)] {
        let site = Site::new();
        let run = site.run("tidy").to_string();
        let page = site.open(fragment);
        page.click("Details");
        page.move_to(MARGIN);
        let id = holding("details[open] code", &run);
        let point = page.scroll_to(&id);
        for count in [2, page_size] {
            let last = (0..count).map(|_| site.run("tidy")).last().unwrap();
            page.until(&holding("tbody code", &last.to_string()));
            page.shows_at(&id, point);
        }
    }
}

#[test]
fn the_row_with_the_keyboards_focus_stays_put() {
    let site = Site::new();
    let page = site.open("/jobs");
    page.until(&button("Run now tidy"));
    page.eval(&format!("{}.focus()", holding("a.name", "tidy")));
    page.press(TAB);
    let point = page.middle(&first("button:focus"));
    (0..60).for_each(|n| site.add(Job::for_handler(format!("mail/{n:02}"), "email")));
    page.sees("mail/48");
    page.shows_at(&button("Run now tidy"), point);
    assert_eq!(page.focused(), "Run now tidy");
}

#[test]
fn the_outage_banner_moves_nothing_under_the_pointer() {
    let site = Site::new();
    let page = site.open("/jobs");
    let run_now = button("Run now tidy");
    let point = page.point_at(&run_now);
    *site.front.outage.lock() = Some((StatusCode::BAD_GATEWAY, json!("from a proxy")));
    site.run("pipeline");
    page.sees_in("#banner", "can't be reached");
    page.shows_at(&run_now, point);
}

#[test]
fn a_newer_run_does_not_replace_the_step_that_is_being_read() {
    let site = Site::new();
    site.run("pipeline");
    let page = site.open("/job?id=pipeline");
    page.click("transform: Failed");
    site.start_run("pipeline");
    page.sees_in(".strip", "Running");
    page.paints(".step-details", "row 7 is bad");
    page.click("Show the latest");
    page.has(1, "[aria-label='load: Running']");
}
