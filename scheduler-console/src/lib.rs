//! A web page and a JSON API for a [`Scheduler`]: what has run, why it failed and what runs next,
//! with the means to pause, run, enqueue, cancel, retry, backfill, signal and edit.
//!
//! ```no_run
//! use scheduler_console::Console;
//! use scheduler_runtime::Scheduler;
//!
//! # async fn run(app: axum::Router) -> Result<(), Box<dyn std::error::Error>> {
//! let scheduler = Scheduler::builder().keep_history().start().await?;
//! let console = Console::with_token(scheduler, std::env::var("CONSOLE_TOKEN")?)?;
//!
//! // Mount it under any path of your own router…
//! let app = app.nest_service("/admin/jobs", console.clone().router());
//! // …or let it serve http://127.0.0.1:7070 until the scheduler stops.
//! console.serve().await?;
//! # Ok(()) }
//! ```

mod api;
mod default_zone;
mod guard;
mod json;
mod page;
mod problem;
mod public_url;
mod reading;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::{fmt, io};

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware::{from_fn_with_state, map_response};
use axum::routing::any;
use parking_lot::Mutex;
use scheduler_runtime::{Scheduler, Zone};
use tokio::net::TcpListener;

use crate::api::{RecentRequests, ShownData};
use crate::json::{Backfill, Enqueued, Requested};
use crate::public_url::PublicUrl;

/// Enough for a job's 1 MiB of data and the rest of its definition.
const MAX_BODY_BYTES: usize = (1 << 20) + (1 << 18);

/// The page and the API for one scheduler. Cloning is cheap.
///
/// Making one has the scheduler [keep a history](Scheduler::keep_history) of the jobs in memory.
#[derive(Clone)]
#[must_use = "a console does nothing until it is mounted or served"]
pub struct Console {
    scheduler: Scheduler,
    token: Option<Arc<str>>,
    is_read_only: bool,
    public_urls: Arc<[PublicUrl]>,
    last_zone: Arc<Mutex<Zone>>,
    requests: Arc<RecentRequests<Requested>>,
    enqueues: Arc<RecentRequests<Enqueued>>,
    backfills: Arc<RecentRequests<Backfill>>,
    shown_data: Arc<ShownData>,
}

/// Why a console can't be made or served.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Fault);

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("the console's token is blank")]
    BlankToken,
    #[error("the console's token must be printable ASCII with no spaces, of 1,024 bytes at most")]
    UnfitToken,
    // It isn't quoted, since it may hold a password or the token.
    #[error(
        "the console's public URL must be `http://` or `https://`, one host in ASCII and any port, \
         as in `https://ops.example.com:8443`"
    )]
    UnfitUrl,
    #[error("the console can't listen on {address}: {error}")]
    Bind { address: SocketAddr, error: io::Error },
    #[error("the console's server failed: {0}")]
    Serve(io::Error),
}

impl Console {
    /// Where [`serve`](Self::serve) listens.
    pub const DEFAULT_ADDRESS: SocketAddr =
        SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 7070);

    /// A console whose API needs `Authorization: Bearer` with this token. The page asks for it.
    /// Spaces around it don't count.
    ///
    /// # Errors
    ///
    /// If the token is blank, or couldn't be sent in a header.
    pub fn with_token(scheduler: Scheduler, token: impl AsRef<str>) -> Result<Self, Error> {
        match token.as_ref().trim() {
            "" => Err(Error(Fault::BlankToken)),
            token if token.len() > 1024 || !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err(Error(Fault::UnfitToken))
            }
            token => Ok(Self { token: Some(token.into()), ..Self::guarded_by_app(scheduler) }),
        }
    }

    /// A console that asks for no token, because the application lets only the right people reach
    /// it. It still refuses the changes that another site has a browser ask for.
    pub fn guarded_by_app(scheduler: Scheduler) -> Self {
        scheduler.keep_history();
        Self {
            last_zone: Arc::new(Mutex::new(scheduler.zone())),
            scheduler,
            token: None,
            is_read_only: false,
            public_urls: Arc::default(),
            requests: Arc::default(),
            enqueues: Arc::default(),
            backfills: Arc::default(),
            shown_data: Arc::default(),
        }
    }

    /// Sets whether every change is refused, and the page offers none.
    pub fn read_only(self, is_read_only: bool) -> Self {
        Self { is_read_only, ..self }
    }

    /// Adds a URL at which browsers reach the console through a proxy. Only its scheme, host and
    /// port count. Pages of that origin may ask for changes whatever the proxy makes of `Host`, and
    /// a console that is [served](Self::serve) on loopback with no token answers to that host.
    ///
    /// ```no_run
    /// # async fn run(scheduler: scheduler_runtime::Scheduler) -> Result<(), scheduler_console::Error> {
    /// use scheduler_console::Console;
    ///
    /// // The proxy signs people in, and passes their requests on to 127.0.0.1:7070.
    /// Console::guarded_by_app(scheduler).public_url("https://ops.example.com")?.serve().await
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// If it isn't an `http` or `https` URL.
    pub fn public_url(self, url: impl AsRef<str>) -> Result<Self, Error> {
        let url = PublicUrl::parse(url.as_ref()).ok_or(Error(Fault::UnfitUrl))?;
        Ok(Self { public_urls: self.public_urls.iter().cloned().chain([url]).collect(), ..self })
    }

    /// For the `scheduler` program: the zone of the triggers that name none, until a node is seen.
    /// It may change in any release.
    #[doc(hidden)]
    pub fn __fallback_zone(self, zone: Zone) -> Self {
        Self { last_zone: Arc::new(Mutex::new(zone)), ..self }
    }

    /// The page at `/` and the API under `/api`, for `nest_service` under any path.
    pub fn router(self) -> Router {
        let changes =
            api::changes().route_layer(from_fn_with_state(self.clone(), guard::may_change));
        let api = (api::looks().merge(changes))
            .route_layer(from_fn_with_state(self.clone(), guard::has_token))
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
        (page::routes().merge(api))
            // A fallback would clash with that of a router which this one is merged into.
            .route("/api/{*other}", any(problem::no_route))
            .method_not_allowed_fallback(problem::no_method)
            .route_layer(map_response(guard::harden))
            .with_state(self)
    }

    /// Serves [`DEFAULT_ADDRESS`](Self::DEFAULT_ADDRESS), on loopback, until the scheduler stops.
    ///
    /// # Errors
    ///
    /// If the port is taken.
    pub async fn serve(self) -> Result<(), Error> {
        let address = Self::DEFAULT_ADDRESS;
        let listener = TcpListener::bind(address).await;
        self.serve_on(listener.map_err(|error| Error(Fault::Bind { address, error }))?).await
    }

    /// As [`serve`](Self::serve), on a listener of your own. It speaks plain HTTP, so put TLS in
    /// front of any that isn't on loopback.
    ///
    /// # Errors
    ///
    /// If the listener fails.
    pub async fn serve_on(self, listener: TcpListener) -> Result<(), Error> {
        let address = listener.local_addr().map_err(|error| Error(Fault::Serve(error)))?;
        let (scheduler, is_open) = (self.scheduler.clone(), self.token.is_none());
        let mut router = self.clone().router();
        if is_open && address.ip().is_loopback() {
            router = router.layer(from_fn_with_state(self, guard::is_for_loopback));
        }
        tracing::info!("the console is at http://{address}");
        tokio::select! {
            result = axum::serve(listener, router) => result.map_err(|error| Error(Fault::Serve(error))),
            _ = scheduler.stopped() => Ok(()),
        }
    }
}

impl fmt::Debug for Console {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Console")
            .field("has_token", &self.token.is_some())
            .field("is_read_only", &self.is_read_only)
            .finish_non_exhaustive()
    }
}

/// The API's JSON, which the `scheduler` program prints too. It may change in any release.
#[doc(hidden)]
pub mod __json {
    pub use crate::json::*;
}
