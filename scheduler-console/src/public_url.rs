//! An address at which browsers reach the console through a proxy.

use axum::http::Uri;

#[derive(Clone, Debug)]
pub(crate) struct PublicUrl {
    /// As a browser writes it in `Origin`: in lower case, and without a default port.
    pub origin: String,
    pub host: String,
}

impl PublicUrl {
    pub fn parse(text: &str) -> Option<Self> {
        let uri: Uri = text.trim().to_ascii_lowercase().parse().ok()?;
        let (scheme, authority) = (uri.scheme_str()?, uri.authority()?);
        let default_port = match scheme {
            "http" => 80,
            "https" => 443,
            _ => return None,
        };
        let host = Some(authority.host()).filter(|host| !host.is_empty() && !host.contains('*'))?;
        // `Uri` lets a user name pass, and a port that is out of range.
        let port = match authority.as_str().strip_prefix(host)? {
            "" => default_port,
            rest => rest.strip_prefix(':')?.parse::<u16>().ok()?,
        };
        let port = if port == default_port { String::new() } else { format!(":{port}") };
        Some(Self { origin: format!("{scheme}://{host}{port}"), host: host.to_owned() })
    }
}
