//! The overview's chart of runs and failures.

use crate::geometry::first;
use crate::site::Site;

#[test]
fn the_chart_shows_failures_says_what_it_counts_and_leads_to_the_runs() {
    let site = Site::new();
    for job in ["tidy", "tidy", "backup"] {
        site.run(job);
    }
    let page = site.open("/");
    for text in ["3 runs", "1 failure", "only the latest 100 runs of each job"] {
        page.sees_in("[aria-label='Last 24 hours']", text);
    }
    let bar = page.scroll_to(&first(".activity rect.bad"));
    assert!(page.painted_pixels(".activity rect.bad")[0] > 100);
    page.click_at(bar);
    page.sees_in(".history", "backup");
    page.until("document.querySelector('[name=until]').value.endsWith(':00:00Z')");
}
