//! Back, Forward and a reload return to the same place.

use scheduler_runtime::Job;

use crate::geometry::{first, holding};
use crate::site::Site;

#[test]
fn back_returns_to_the_same_row_of_the_same_page() {
    let site = Site::new();
    (0..160).for_each(|n| site.add(Job::for_handler(format!("mail/{n:03}"), "email")));
    let page = site.open("/jobs?search=mail");
    page.click("Next");
    page.sees("mail/050");
    let next = holding(".pager a", "Next");
    let next_point = page.point_at(&next);
    page.click_at(next_point);
    let row = holding("tbody a.name", "mail/140");
    let point = page.point_at(&row);
    page.click_at(point);
    page.sees_in("h1", "mail/140");
    assert_eq!(page.eval("scrollY"), 0);

    // A row above it goes meanwhile.
    site.runtime.block_on(site.scheduler.remove("mail/101")).unwrap();
    page.back();
    page.shows_at(&row, point);
    assert_eq!(page.focused(), "mail/140");
    page.reload();
    page.shows_at(&row, point);
    page.until(&holding(".pager a", "Previous"));

    page.back();
    page.sees("mail/050");
    page.shows_at(&next, next_point);
    page.forward();
    page.shows_at(&row, point);
    page.click("Previous");
    page.sees("mail/050");
    page.click("Previous");
    page.sees("mail/000");
}

#[test]
fn back_reopens_the_run_that_was_being_read_and_a_link_starts_afresh() {
    let site = Site::new();
    let run = (0..20).map(|_| site.run("tidy")).collect::<Vec<_>>()[4].to_string();
    let page = site.open("/runs");
    page.use_phone();
    let row = holding("tbody tr", &run);
    page.click_at(page.point_at(&format!("{row}?.querySelector('summary')")));
    let id = holding("details[open] code", &run);
    let link = page.point_at(&format!("{row}.querySelector('a')"));
    let point = page.middle(&id);
    page.click_at(link);
    page.sees_in("h1", "tidy");
    site.run("backup");
    page.back();
    page.shows_at(&id, point);

    page.click("Nodes");
    page.sees("This scheduler has no store");
    page.click("Runs");
    page.has(21, "tbody tr");
    assert_eq!((page.eval("scrollY"), page.count("details[open]")), (0.into(), 0));
}

#[test]
fn back_follows_a_run_that_newer_ones_have_pushed_off_the_first_page() {
    let site = Site::new();
    let run = (0..50).map(|_| site.run("tidy")).collect::<Vec<_>>()[9].to_string();
    let page = site.open("/runs");
    let link = format!("{}?.querySelector('a')", holding("tbody tr", &run));
    let point = page.point_at(&link);
    page.click_at(point);
    page.sees_in("h1", "tidy");
    (0..30).for_each(|_| _ = site.run("backup"));
    page.back();
    page.shows_at(&link, point);
    page.click("First page");
    page.sees_in("tbody tr", "backup");
}

#[test]
fn back_returns_to_the_chosen_step() {
    let site = Site::new();
    let page = site.open(&format!("/workflow?id={}", site.run("pipeline")));
    page.click("extract: Succeeded");
    page.click("pipeline");
    page.sees("History");
    page.back();
    page.sees_in("h1", "A run of");
    page.paints(".step-details", "42 rows");
}

#[test]
fn back_undoes_the_search_shortcut() {
    let site = Site::new();
    let page = site.open("/job?id=backup");
    page.use_phone();
    let settings = first("[aria-label=Settings] h2");
    let point = page.scroll_to(&settings);
    page.press("/");
    page.sees("tidy");
    page.back();
    page.shows_at(&settings, point);
}
