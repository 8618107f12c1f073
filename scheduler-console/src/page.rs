//! The page's files, which hold nothing secret and need no token.

use axum::Router;
use axum::extract::OriginalUri;
use axum::http::header::CONTENT_TYPE;
use axum::response::Html;
use axum::routing::get;

use crate::Console;

macro_rules! files {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../web/", $name)))),*] };
}

const FILES: &[(&str, &str)] = &files![
    "api.js" "app.js" "charts.css" "dom.js" "frame.css" "icon.svg" "json.js" "live.js" "route.js"
    "screen.js" "style.css" "tables.css" "time.js" "views.css"
    "parts/actions.js" "parts/durations.js" "parts/fields.js" "parts/frame.js" "parts/graph.js"
    "parts/history.js" "parts/layout.js" "parts/notices.js" "parts/policies.js" "parts/status.js"
    "parts/timeline.js" "parts/trigger-editor.js" "parts/widgets.js"
    "views/form.js" "views/job.js" "views/jobs.js" "views/nodes.js" "views/overview.js"
    "views/runs.js" "views/sign-in.js" "views/workflow.js"
];

pub(crate) fn routes() -> Router<Console> {
    let openapi = ([(CONTENT_TYPE, "application/json")], include_str!("../openapi.json"));
    let router = Router::new().route("/", get(index)).route("/api/openapi.json", get(openapi));
    FILES.iter().fold(router, |router, (name, text)| {
        let kind = match name.rsplit_once('.') {
            Some((_, "css")) => "text/css; charset=utf-8",
            Some((_, "svg")) => "image/svg+xml",
            _ => "text/javascript; charset=utf-8",
        };
        router.route(&format!("/web/{name}"), get(([(CONTENT_TYPE, kind)], *text)))
    })
}

/// Links are relative, so that a proxy may add to the front of the path. If that has no slash at
/// its end, they start from its parent, and have to name its last segment.
async fn index(OriginalUri(uri): OriginalUri) -> Html<String> {
    let last = uri.path().rsplit('/').next().unwrap_or_default();
    let escaped = last.replace('&', "&amp;").replace('"', "%22").replace(['<', '>'], "");
    let base = if last.is_empty() { ".".to_owned() } else { format!("./{escaped}") };
    Html(include_str!("../web/index.html").replace("{base}", &base))
}
