//! The page's files, which hold nothing secret and need no token.

use axum::Router;
use axum::extract::OriginalUri;
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::Html;
use axum::routing::get;
use rust_embed::Embed;

use crate::Console;

#[derive(Embed)]
#[folder = "web"]
struct Files;

pub(crate) fn routes() -> Router<Console> {
    let openapi = ([(CONTENT_TYPE, "application/json")], include_str!("../openapi.json"));
    let router = Router::new().route("/", get(index)).route("/api/openapi.json", get(openapi));
    Files::iter().fold(router, |router, name| {
        let kind = match name.rsplit_once('.') {
            Some((_, "css")) => "text/css; charset=utf-8",
            Some((_, "js")) => "text/javascript; charset=utf-8",
            Some((_, "svg")) => "image/svg+xml",
            // `index` fills in the HTML, and an editor's backup is no part of the page.
            _ => return router,
        };
        let Some(file) = Files::get(&name) else { return router };
        router.route(&format!("/web/{name}"), get(([(CONTENT_TYPE, kind)], file.data)))
    })
}

/// Links are relative, so that a proxy may add to the front of the path. If that has no slash at
/// its end, they start from its parent, and have to name its last segment.
async fn index(OriginalUri(uri): OriginalUri, headers: HeaderMap) -> Html<String> {
    let base = match (stripped_prefix(&headers), uri.path().rsplit('/').next()) {
        // Only the proxy knows the segment that it took away, and whether a slash followed it.
        (Some(prefix), _) if uri.path() == "/" => prefix.to_owned(),
        (_, None | Some("")) => ".".to_owned(),
        (_, Some(last)) => format!("./{last}"),
    };
    let escaped = base.replace('&', "&amp;").replace('"', "%22").replace(['<', '>'], "");
    Html(include_str!("../web/index.html").replace("{base}", &escaped))
}

/// `X-Forwarded-Prefix`, if it is one path that no browser could take for another host.
fn stripped_prefix(headers: &HeaderMap) -> Option<&str> {
    let prefix = headers.get("x-forwarded-prefix")?.to_str().ok()?.trim_end_matches('/');
    let is_plain = prefix.bytes().all(|byte| byte.is_ascii_graphic() && !br"\,?#".contains(&byte));
    (is_plain && prefix.starts_with('/') && !prefix.starts_with("//")).then_some(prefix)
}
