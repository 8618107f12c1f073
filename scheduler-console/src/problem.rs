//! Every refusal is JSON of one shape.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use scheduler_runtime::{Error, ErrorKind};
use serde::de::DeserializeOwned;

use crate::json::ErrorView;
use crate::reading::read;

pub(crate) struct Problem {
    status: StatusCode,
    error: ErrorView,
    /// The path to the part of the body that is at fault, as in `triggers[1].cron`.
    field: Option<String>,
}

pub(crate) type Answer<T> = Result<Json<T>, Problem>;

/// The query string.
pub(crate) struct Query<T>(pub T);

/// A JSON body, whatever its content type says. An empty one reads as `{}`.
pub(crate) struct Body<T>(pub T);

impl Problem {
    pub fn new(status: StatusCode, kind: &'static str, message: impl Into<String>) -> Self {
        Self { status, error: ErrorView { kind, message: message.into() }, field: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid", message)
    }

    pub fn invalid_field(field: impl Into<String>, why: &str) -> Self {
        let field = field.into();
        let problem = Self::invalid(format!("`{field}`: {why}"));
        Self { field: Some(field), ..problem }
    }

    pub fn stopped() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "stopped", "the console has stopped")
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::AlreadyExists | ErrorKind::Conflict => StatusCode::CONFLICT,
            ErrorKind::LineFull => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self { status, error: (&error).into(), field: None }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut body = serde_json::json!({ "error": self.error });
        if let Some(field) = self.field {
            body["error"]["field"] = field.into();
        }
        (self.status, Json(body)).into_response()
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|error| Problem::invalid(error.body_text()))
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let bytes =
            Bytes::from_request(request, state).await.map_err(|error| match error.status() {
                status @ StatusCode::PAYLOAD_TOO_LARGE => {
                    Problem::new(status, "too_large", "a request's body has 1.25 MiB at most")
                }
                _ => Problem::invalid(error.body_text()),
            })?;
        let json = if bytes.trim_ascii().is_empty() { b"{}" } else { &*bytes };
        let value: serde_json::Value = serde_json::from_slice(json)
            .map_err(|error| Problem::invalid(format!("the body is not JSON: {error}")))?;
        // By way of a value, so that the message is about the setting and not about its column.
        read(&value).map(Self)
    }
}

pub(crate) async fn no_route() -> Problem {
    Problem::not_found("there is no such route; `api/openapi.json` lists them")
}

pub(crate) async fn no_method() -> Problem {
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, "invalid", "this route takes another method")
}
