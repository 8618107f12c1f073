//! What stores and subscribers share in reaching a server. No message from here holds a password,
//! so none quotes a URL.

#[cfg(feature = "postgres")]
use sqlx::{ConnectOptions, postgres::PgConnectOptions};

#[cfg(feature = "postgres")]
use crate::error::Error;

/// Refuses a URL in which part of a password could pass for a host or a database, and be printed.
#[cfg(any(feature = "postgres", feature = "redis"))]
pub(crate) fn check_escapes(url: &str) -> Result<(), &'static str> {
    let rest = url.split_once("//").unwrap_or_default().1;
    let beyond_host = rest.split_once(['/', '?', '#']).unwrap_or_default().1;
    if beyond_host.contains('@') {
        return Err("percent-encode any `/`, `?`, `#` or `@` in a name or password");
    }
    Ok(())
}

#[cfg(feature = "postgres")]
pub(crate) fn postgres_options(url: &str) -> Result<PgConnectOptions, Error> {
    let refuse = |why: &str| Error::invalid(format!("the PostgreSQL URL is not valid: {why}"));
    let (scheme, rest) = url.trim().split_once(':').unwrap_or_default();
    if !matches!(scheme.to_lowercase().as_str(), "postgres" | "postgresql") {
        return Err(refuse("it should look like `postgres://user:password@host/database`"));
    }
    let rest = rest.strip_prefix("//").ok_or_else(|| refuse("it lacks `//`"))?;
    check_escapes(url).map_err(refuse)?;
    // sqlx would log a parameter that it doesn't know, and that could be a password.
    const KNOWN: &str = "application_name dbname host hostaddr options password port ssl-ca \
        ssl-cert ssl-key ssl-mode ssl-root-cert sslcert sslkey sslmode sslrootcert \
        statement-cache-capacity user";
    let pairs = rest.split_once('?').unwrap_or_default().1.split_terminator('&');
    let mut keys = pairs.filter_map(|pair| pair.split(['=', '[']).next());
    if keys.any(|key| !KNOWN.split(' ').any(|known| known == key)) {
        return Err(refuse(&format!("it has a parameter that is none of these: {KNOWN}")));
    }
    let options: PgConnectOptions = format!("postgres://{rest}")
        .parse()
        .map_err(|error: sqlx::Error| refuse(&error.to_string()))?;
    // PgBouncer refuses a connection that sets this.
    Ok(options.extra_float_digits(None).disable_statement_logging())
}

/// Names the server in messages.
#[cfg(feature = "postgres")]
pub(crate) fn postgres_name(options: &PgConnectOptions) -> String {
    let socket = options.get_socket().map(|path| path.display().to_string());
    let host = socket.as_deref().unwrap_or(options.get_host());
    format!("PostgreSQL at {}:{}", host.escape_debug(), options.get_port())
}

#[cfg(feature = "_store")]
pub(crate) fn explain(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(error) => error.message().to_owned(),
        sqlx::Error::Io(error) => error.to_string(),
        sqlx::Error::PoolTimedOut => {
            "no connection could be had in time; it is down, or the pool is in use".to_owned()
        }
        error => error.to_string(),
    }
}
