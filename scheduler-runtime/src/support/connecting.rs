//! What stores and subscribers share in reaching a server. No message from here holds a password,
//! so none quotes a URL.

#[cfg(feature = "postgres")]
use sqlx::postgres::PgConnectOptions;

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
