//! Reads a PostgreSQL URL as libpq does, where sqlx alone would not. A password must not reach a
//! message, so none quotes the name of an unknown parameter, or any value but a mistaken `sslmode`.

use std::fs::File;
use std::time::Duration;

use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};

use super::connecting::check_escapes;
use crate::model::error::Error;

const ROOT_KEYS: [&str; 3] = ["sslrootcert", "ssl-root-cert", "ssl-ca"];

/// The other parameters that sqlx reads. It would log any more, and that could be a password.
const PASSED_ON: &str = "application_name dbname host hostaddr options password port ssl-cert \
    ssl-key ssl-mode sslcert sslkey sslmode statement-cache-capacity user";

/// libpq's parameters that change nothing about which data is reached, and that sqlx lacks.
const UNSUPPORTED: &str = "fallback_application_name keepalives keepalives_count keepalives_idle \
    keepalives_interval load_balance_hosts sslcompression sslnegotiation sslsni tcp_user_timeout";

/// Each value of `target_session_attrs`, and the SQL that tests a server for it.
const TARGETS: [(&str, &str); 6] = [
    ("any", "true"),
    ("prefer-standby", "true"),
    ("read-write", "current_setting('transaction_read_only') = 'off'"),
    ("read-only", "current_setting('transaction_read_only') = 'on'"),
    ("primary", "NOT pg_is_in_recovery()"),
    ("standby", "pg_is_in_recovery()"),
];

const SEVERAL_HOSTS: &str = "it names several hosts, and only one can be used; give the name or \
    the proxy that leads to the primary";

/// What a URL asks for that sqlx's options have no place for.
#[derive(Clone, Copy, Default)]
pub(crate) struct UrlSettings {
    pub connect_timeout: Option<Duration>,
    /// One of [`TARGETS`].
    pub target: Option<(&'static str, &'static str)>,
    /// A pooler in transaction mode is in front of the server.
    pub is_pooled: bool,
}

pub(crate) fn parse(url: &str) -> Result<(PgConnectOptions, UrlSettings), Error> {
    read(url).map_err(|why| Error::invalid(format!("the PostgreSQL URL is not valid: {why}")))
}

fn read(url: &str) -> Result<(PgConnectOptions, UrlSettings), String> {
    let (scheme, rest) = url.trim().split_once(':').unwrap_or_default();
    if !matches!(scheme.to_lowercase().as_str(), "postgres" | "postgresql") {
        return Err("it should look like `postgres://user:password@host/database`".into());
    }
    let rest = rest.strip_prefix("//").ok_or("it lacks `//`")?;
    check_escapes(url)?;
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let hosts = place.split('/').next().and_then(|authority| authority.rsplit('@').next());
    if hosts.is_some_and(|hosts| decode(hosts).contains(',')) {
        return Err(SEVERAL_HOSTS.into());
    }

    let (mut settings, mut passed_on) = (UrlSettings::default(), Vec::new());
    let (mut has_root, mut has_system_roots) = (std::env::var_os("PGSSLROOTCERT").is_some(), false);
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let key = pair.split(['=', '[']).next().unwrap_or_default();
        let value = decode(pair.split_once('=').unwrap_or_default().1);
        match key {
            "host" | "hostaddr" | "port" if value.contains(',') => return Err(SEVERAL_HOSTS.into()),
            "sslmode" | "ssl-mode" if value.parse::<PgSslMode>().is_err() => {
                // More than a word could be the rest of the URL after a mistyped `&`.
                let is_word = value.chars().all(|own| own.is_ascii_alphabetic() || own == '-');
                let found = if is_word { format!(", not {value:?}") } else { String::new() };
                return Err(format!(
                    "`{key}` is one of disable, allow, prefer, require, verify-ca, verify-full{found}; \
                     `require` encrypts without checking the certificate"
                ));
            }
            "sslrootcert" if value == "system" => has_system_roots = true,
            _ if ROOT_KEYS.contains(&key) || is_among(PASSED_ON, key) => {
                has_root |= ROOT_KEYS.contains(&key);
                passed_on.push(pair);
            }
            _ => settings.set(key, &value.to_lowercase())?,
        }
    }
    // A mode that the URL gives comes later, and so takes the place of this one.
    let default_mode = if has_system_roots { "sslmode=verify-full&" } else { "" };
    let options: PgConnectOptions =
        format!("postgres://{place}?{default_mode}{}", passed_on.join("&"))
            .parse()
            .map_err(|error| explain_refusal(&error, &passed_on))?;
    let mode = match options.get_ssl_mode() {
        mode @ PgSslMode::VerifyFull => mode,
        _ if has_system_roots => {
            return Err("`sslrootcert=system` needs `sslmode=verify-full`".into());
        }
        PgSslMode::Require if has_root => PgSslMode::VerifyCa,
        mode => mode,
    };
    // In the other modes sqlx may never read these files.
    if matches!(mode, PgSslMode::Require | PgSslMode::VerifyCa | PgSslMode::VerifyFull) {
        passed_on.iter().try_for_each(|pair| check_file(pair))?;
    }
    // PgBouncer refuses a connection that sets `extra_float_digits`.
    Ok((options.ssl_mode(mode).extra_float_digits(None).disable_statement_logging(), settings))
}

/// Names the parameter that sqlx refused, which its own message doesn't.
fn explain_refusal(error: &sqlx::Error, pairs: &[&str]) -> String {
    let why = std::error::Error::source(error).map_or(error.to_string(), ToString::to_string);
    let is_refused =
        |pair: &&&str| format!("postgres://?{pair}").parse::<PgConnectOptions>().is_err();
    match pairs.iter().find(is_refused).and_then(|pair| pair.split(['=', '[']).next()) {
        Some(key) => format!("`{key}` can't be read: {why}"),
        None => why,
    }
}

/// Refuses a certificate or key that can't be read. sqlx wouldn't say which file it meant.
fn check_file(pair: &str) -> Result<(), String> {
    let (key, value) = pair.split_once('=').unwrap_or_default();
    if !ROOT_KEYS.contains(&key) && !is_among("sslcert ssl-cert sslkey ssl-key", key) {
        return Ok(());
    }
    let path = decode(value);
    // Opening a pipe could block.
    let opened = std::fs::metadata(&path)
        .and_then(|found| if found.is_file() { File::open(&path).map(drop) } else { Ok(()) });
    opened.map_err(|error| {
        format!("`{key}` names a file that can't be read: {error}; check its path and permissions")
    })
}

/// Decodes `%XX` and `+`, as sqlx does in a parameter's value.
fn decode(text: &str) -> String {
    let text = text.replace('+', " ");
    let mut parts = text.split('%');
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        let escape = part.split_at_checked(2);
        match escape.and_then(|(hex, rest)| Some((u8::from_str_radix(hex, 16).ok()?, rest))) {
            Some((byte, rest)) => bytes.extend([byte].into_iter().chain(rest.bytes())),
            None => bytes.extend([b'%'].into_iter().chain(part.bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|own| own == word)
}

impl UrlSettings {
    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let refuse = |why: &str| Err(format!("`{key}` {why}"));
        match (key, value) {
            ("connect_timeout", _) => match value.parse::<i32>() {
                Ok(seconds @ 1..) => {
                    self.connect_timeout = Some(Duration::from_secs(seconds as u64))
                }
                Ok(_) => self.connect_timeout = None,
                Err(_) => return refuse("is a whole number of seconds"),
            },
            ("target_session_attrs", _) => match TARGETS
                .into_iter()
                .find(|(name, _)| *name == value)
            {
                None => {
                    return refuse(&format!("is one of {}", TARGETS.map(|own| own.0).join(", ")));
                }
                target => self.target = target,
            },
            ("pgbouncer", "true" | "false") => self.is_pooled = value == "true",
            ("pgbouncer", _) => return refuse("is `true` or `false`"),
            ("channel_binding" | "gssencmode", "disable" | "prefer") => {}
            ("channel_binding" | "gssencmode", _) => {
                return refuse(
                    "can only be `prefer` or `disable` here; to be sure of the server, remove it \
                     and write `sslmode=verify-full`",
                );
            }
            ("client_encoding", "utf8" | "utf-8") => {}
            ("client_encoding", _) => return refuse("is always `UTF8` here; remove it"),
            ("ssl", _) => {
                return refuse("is JDBC's; write `sslmode=verify-full` or `sslmode=disable`");
            }
            ("schema" | "currentSchema" | "search_path", _) => {
                return refuse("is not libpq's; write `options=-csearch_path%3DNAME`");
            }
            _ if is_among(UNSUPPORTED, key) => return refuse("is not supported; remove it"),
            _ => {
                return Err(format!(
                    "it has a parameter that is none of these: {PASSED_ON} {} channel_binding \
                     connect_timeout pgbouncer target_session_attrs",
                    ROOT_KEYS.join(" ")
                ));
            }
        }
        Ok(())
    }
}
