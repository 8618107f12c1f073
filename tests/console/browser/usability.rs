use scheduler_runtime::{Job, Trigger};
use serde_json::json;

use crate::page::{ENTER, ESCAPE, Page, TAB};
use crate::site::Site;

#[track_caller]
fn tab_to(page: &Page, name: &str) {
    let is_reached = (0..20).any(|_| {
        page.press(TAB);
        page.focused() == name
    });
    assert!(is_reached, "Tab doesn't reach {name:?}");
    assert_eq!(page.eval("getComputedStyle(document.activeElement).outlineStyle"), "solid");
}

#[test]
fn the_keyboard_is_enough() {
    let site = Site::new();
    site.add(Job::for_handler("digest", "email"));
    let page = site.open("/");
    page.sees("Timeline");
    tab_to(&page, "Skip to content");
    page.press(ENTER);
    assert_eq!(page.eval("document.activeElement.id"), "main");

    page.press("/dig");
    page.has(1, "tbody tr");
    assert_eq!(page.eval("document.activeElement.value"), "dig");
    tab_to(&page, "digest");
    page.press(ENTER);
    page.sees_in("h1", "digest");
    tab_to(&page, "Pause digest");
    page.press(ENTER);
    page.sees_in(".about", "Paused");
    assert_eq!(page.focused(), "Resume digest");

    tab_to(&page, "Remove digest");
    page.press(ENTER);
    assert_eq!(page.focused(), "Keep it");
    page.press(ESCAPE);
    page.has(0, "dialog[open]");
    assert_eq!(page.focused(), "Remove digest");
    assert!(site.job("digest").is_some());
}

#[test]
fn no_view_is_wider_than_a_phone() {
    let (site, long) = (Site::new(), "w".repeat(255));
    let zone = "America/Argentina/Buenos_Aires".parse().unwrap();
    let trigger = Trigger::cron("0 0 2 1 1 ? 2090".parse().unwrap()).zone(zone);
    site.add(Job::for_handler(&long, "fail").group(&long).data(&long).trigger(trigger));
    site.run(&long);
    let retrying = Job::for_handler(&long, "fail").data(&long).retries(1);
    let enqueued = site.enqueue(retrying.backoff(std::time::Duration::from_secs(3600)));
    let views = [
        ("/".to_owned(), ".timeline"),
        ("/jobs".to_owned(), ".jobs"),
        (format!("/job?id={long}"), ".durations"),
        (format!("/edit?id={long}"), ".preview .times"),
        ("/runs".to_owned(), ".history"),
        ("/pending".to_owned(), ".pending-runs .error"),
        (format!("/run?id={enqueued}"), ".facts"),
        ("/enqueue".to_owned(), ".start"),
        (format!("/workflow?id={}", site.run("pipeline")), ".graph"),
        ("/limits".to_owned(), "[aria-label=Limits]"),
        ("/nodes".to_owned(), "[aria-label=Nodes]"),
    ];
    let page = site.open("/");
    let phone = json!({ "width": 390, "height": 844, "deviceScaleFactor": 1, "mobile": true });
    page.devtools("Emulation.setDeviceMetricsOverride", phone);
    for (fragment, selector) in views {
        page.visit(&format!("{}#{fragment}", site.url));
        page.has(1, selector);
        let width = page.eval("document.documentElement.scrollWidth");
        assert!(width.as_u64().unwrap() <= 390, "{fragment} is {width} wide");
    }
}
