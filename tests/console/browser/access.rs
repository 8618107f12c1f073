mod nginx;
mod proxies;

use axum::Router;
use axum::http::StatusCode;
use axum::response::Html;
use scheduler_console::Console;
use scheduler_runtime::{Job, JobState, Step};
use serde_json::json;

use crate::page::{ENTER, Page};
use crate::site::{Site, serve};

const TOKEN: &str = "s3cret+/=";

#[test]
fn a_wrong_token_is_refused_and_the_right_one_lasts_until_signing_out() {
    let site = Site::with(|scheduler| Console::with_token(scheduler, TOKEN).unwrap());
    let page = site.open("/jobs");
    page.sees("Sign in");
    assert!(!page.text().contains("wrong"));
    page.fill("Token", &format!("guess{ENTER}"));
    page.sees("That token is wrong");
    assert!(!page.text().contains("backup"));

    page.fill("Token", &format!("{TOKEN}{ENTER}"));
    page.sees("backup");
    page.reload();
    page.sees("backup");
    page.click("Sign out");
    page.sees("Sign in");
    assert_eq!(page.eval("sessionStorage.length"), 0);

    page.visit(&format!("{}#token={TOKEN}", site.url));
    page.sees("No job is failing");
    assert_eq!(page.eval("location.hash"), "#/");
}

#[test]
fn the_right_token_signs_in_from_a_link_to_a_removed_job() {
    let site = Site::with(|scheduler| Console::with_token(scheduler, TOKEN).unwrap());
    let page = site.open("/job?id=gone");
    page.fill("Token", &format!("{TOKEN}{ENTER}"));
    page.sees_in("main", "there is no job \"gone\"");
    page.click("Jobs");
    page.sees("backup");
}

#[test]
fn the_right_token_signs_in_while_the_scheduler_is_down() {
    let site = Site::with(|scheduler| Console::with_token(scheduler, TOKEN).unwrap());
    site.runtime.block_on(site.scheduler.shutdown());
    let page = site.open("/jobs");
    page.fill("Token", &format!("guess{ENTER}"));
    page.sees("That token is wrong");
    page.fill("Token", &format!("{TOKEN}{ENTER}"));
    page.sees("Sign out");
    page.sees_in("#banner", "The scheduler has stopped");
    page.has(0, "#token");
}

#[test]
fn a_token_that_is_given_while_the_server_is_down_is_tried_when_it_returns() {
    let site = Site::with(|scheduler| Console::with_token(scheduler, TOKEN).unwrap());
    let page = site.open("/jobs");
    page.has(1, "#token");
    *site.front.outage.lock() = Some((StatusCode::BAD_GATEWAY, json!(null)));
    page.fill("Token", &format!("{TOKEN}{ENTER}"));
    page.sees_in("#banner", "can't be reached");
    *site.front.outage.lock() = None;
    page.sees("backup");
}

#[test]
fn html_in_a_name_data_or_an_error_stays_text() {
    const HTML: &str = "<img src=x onerror=alert(1)><b>a/../b#c%2F?d&e='+</b>";
    let site = Site::new();
    site.add(Job::for_handler(HTML, "fail").group(HTML).data(HTML));
    site.add(Job::workflow("flow", [Step::new(HTML, || async {})]));
    site.run(HTML);
    let page = site.open("/");
    let shows_as_text = |selector| {
        page.sees_in(selector, HTML);
        assert_eq!(page.count("body b, main img, #toasts img, dialog img"), 0);
    };
    shows_as_text(".error");
    page.click(HTML);
    ["h1", "[aria-label=Settings] pre", ".history .error"].into_iter().for_each(shows_as_text);
    page.click(&format!("Pause {HTML}"));
    shows_as_text("#toasts");
    assert_eq!(site.job(HTML).unwrap().state(), JobState::Paused);
    page.click(&format!("Remove {HTML}"));
    shows_as_text("dialog");
    page.click("Keep it");
    page.click("Runs");
    shows_as_text(".history .name");
    page.click("Jobs");
    shows_as_text(".jobs");
    page.click("flow");
    shows_as_text(".step-details");
}

#[test]
fn a_read_only_console_offers_no_action() {
    let site = Site::with(|scheduler| Console::guarded_by_app(scheduler).read_only(true));
    site.add(Job::for_handler("digest", "email"));
    let run = format!("/workflow?id={}", site.run("pipeline"));
    let page = site.open("/");
    page.sees("Read-only");
    let views = [
        ("/", "Needs attention"),
        ("/jobs", "digest"),
        ("/job?id=digest", "History"),
        (&run, "A run of"),
        ("/edit?id=digest", "This console is read-only"),
    ];
    for (fragment, text) in views {
        page.visit(&format!("{}#{fragment}", site.url));
        page.sees(text);
        assert_eq!(page.count("main button, a[href^='#/new'], a[href^='#/edit']"), 0, "{fragment}");
    }
}

#[test]
fn a_page_of_another_origin_changes_nothing() {
    // With no token, as when the application's cookie lets the browser in.
    let site = Site::new();
    let pause = format!("{}/api/job/pause?id=tidy", site.url);
    let form = format!("<form method=post action='{pause}'><button>Win</button></form>");
    let page = Page::open(&serve(&site.runtime, Router::new().fallback(Html(form))));
    page.eval(&format!("fetch('{pause}', {{ method: 'POST', mode: 'no-cors' }}).catch(() => 0)"));
    page.click("Win");
    page.sees("cross_origin");
    assert_eq!(*site.front.posts.lock(), [StatusCode::FORBIDDEN; 2]);
    assert_eq!(site.job("tidy").unwrap().state(), JobState::Scheduled);
}
