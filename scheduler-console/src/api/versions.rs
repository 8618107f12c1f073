//! `ETag` and `If-Match`, by which an edit notices another.

use std::convert::Infallible;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::header::{ETAG, IF_MATCH};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use scheduler_runtime::JobInfo;

use crate::json::{JobDetail, version};
use crate::problem::Problem;

/// A job, with its version as the `ETag`.
pub(super) struct Tagged(pub JobDetail);

/// The entity tags that a request names, unless any version will do.
pub(super) struct IfMatch(Option<Vec<String>>);

impl IntoResponse for Tagged {
    fn into_response(self) -> Response {
        ([(ETAG, format!("\"{}\"", self.0.version))], Json(self.0)).into_response()
    }
}

impl<S: Sync> FromRequestParts<S> for IfMatch {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let lines = parts.headers.get_all(IF_MATCH).iter();
        let tags = lines.flat_map(|line| line.to_str().unwrap_or_default().split(','));
        let tags: Vec<_> = tags.map(|tag| tag.trim().to_owned()).collect();
        Ok(Self(Some(tags).filter(|tags| !tags.is_empty() && tags.iter().all(|tag| tag != "*"))))
    }
}

impl IfMatch {
    pub fn is_given(&self) -> bool {
        self.0.is_some()
    }

    /// This is laxer than HTTP's strong comparison, since a proxy that compresses an answer marks
    /// its tag as weak, as nginx does, or adds a suffix such as `-gzip`, as Apache and Caddy do.
    pub fn check(&self, job: &JobInfo) -> Result<(), Problem> {
        let Some(tags) = &self.0 else { return Ok(()) };
        let current = version(job);
        let is_current = |tag: &String| {
            tag.trim_start_matches("W/").trim_matches('"').split('-').next() == Some(&current)
        };
        if tags.iter().any(is_current) { Ok(()) } else { Err(outdated(job.id())) }
    }
}

pub(super) fn outdated(id: &str) -> Problem {
    let why = format!(
        "job {id:?} has been changed since the version in `If-Match`, so nothing was done; get it \
         again, and send its new `version`"
    );
    Problem::new(StatusCode::PRECONDITION_FAILED, "conflict", why)
}
