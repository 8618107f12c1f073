//! Who may ask for what, and what a browser may do with the answers.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use crate::Console;
use crate::problem::Problem;
use crate::public_url::PublicUrl;

/// With no script or style but the page's own files, and no way to turn a string into markup.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

pub(crate) async fn has_token(
    State(console): State<Console>,
    request: Request,
    next: Next,
) -> Response {
    let Some(token) = &console.token else { return next.run(request).await };
    let given = text(request.headers(), header::AUTHORIZATION).and_then(|own| own.split_once(' '));
    let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let why = match given {
        // The time that this takes reveals only the token's length.
        Some((_, given)) if given.trim().as_bytes().ct_eq(token.as_bytes()).into() => {
            return next.run(request).await;
        }
        Some(_) => "the token is wrong",
        None => "send the console's token as `Authorization: Bearer …`",
    };
    let problem = Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", why);
    ([(header::WWW_AUTHENTICATE, "Bearer")], problem).into_response()
}

pub(crate) async fn may_change(
    State(console): State<Console>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    if console.is_read_only {
        return Err(Problem::new(StatusCode::FORBIDDEN, "read_only", "this console is read-only"));
    } else if is_from_elsewhere(&request, &console.public_urls) {
        let why = "another site can't ask for a change. If this is the console's own page behind a \
            proxy, pass `Host` on with its port (in nginx, `proxy_set_header Host $http_host`), or \
            give the console the page's address with `--public-url` or `Console::public_url`";
        return Err(Problem::new(StatusCode::FORBIDDEN, "cross_origin", why));
    }
    Ok(next.run(request).await)
}

/// A browser sends `Origin` with every change, and `Sec-Fetch-Site` too over HTTPS or to loopback.
/// No page can set either, and a request with neither is no browser's.
fn is_from_elsewhere(request: &Request, public_urls: &[PublicUrl]) -> bool {
    match (text(request.headers(), "sec-fetch-site"), text(request.headers(), header::ORIGIN)) {
        (Some(site), _) => site != "same-origin",
        (None, Some(origin)) => {
            let is_public = public_urls.iter().any(|url| url.origin.eq_ignore_ascii_case(origin));
            let theirs = origin.split_once("://").map(|(_, host)| host);
            // If the proxy has dropped the port, `Host` names another site on the same machine.
            let own = host(request).filter(|host| !is_public_host(host, public_urls));
            !is_public
                && !theirs.zip(own).is_some_and(|(theirs, own)| theirs.eq_ignore_ascii_case(own))
        }
        (None, None) => false,
    }
}

fn host(request: &Request) -> Option<&str> {
    text(request.headers(), header::HOST).or(request.uri().authority().map(Authority::as_str))
}

fn is_public_host(name: &str, public_urls: &[PublicUrl]) -> bool {
    public_urls.iter().any(|url| url.host.eq_ignore_ascii_case(name))
}

/// Another site can point a name of its own at loopback, and would then be of the same origin.
pub(crate) async fn is_for_loopback(
    State(console): State<Console>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let authority = host(&request).and_then(|host| host.parse::<Authority>().ok());
    let name = authority.as_ref().map_or("", |own| own.host().trim_matches(['[', ']']));
    if name.eq_ignore_ascii_case("localhost")
        || name.parse::<IpAddr>().is_ok()
        || is_public_host(name, &console.public_urls)
    {
        return Ok(next.run(request).await);
    }
    let why = "a console on loopback with no token answers only to `localhost` or an IP address. \
        Behind a proxy, give it the page's address with `Console::public_url`";
    Err(Problem::new(StatusCode::FORBIDDEN, "cross_origin", why))
}

pub(crate) async fn harden(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
