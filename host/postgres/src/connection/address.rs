//! Reads a connection URL. No message quotes a value of it, since it may be a secret.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use percent_encoding::percent_decode_str;

const PARAMETERS: &[&str] = &[
    "application_name",
    "channel_binding",
    "connect_timeout",
    "dbname",
    "host",
    "options",
    "password",
    "port",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslpassword",
    "sslrootcert",
    "user",
];
const DEFAULT_PORT: u16 = 5432;
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_URL_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binding {
    Disable,
    Prefer,
    Require,
}

pub struct Address {
    /// A name, an IP address, or the folder of a Unix socket.
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Option<String>,
    pub database: String,
    pub ssl_mode: SslMode,
    pub binding: Binding,
    /// A file, or `system`.
    pub root_certificate: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
    pub key_password: Option<String>,
    pub application: String,
    pub options: Option<String>,
    pub connect_timeout: Duration,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self, String> {
        let mut given = parameters(url)?;
        let mut take = |name: &str| given.remove(name).filter(|value| !value.is_empty());
        let host = take("host").ok_or("it names no host")?;
        if host.contains(',') {
            return Err("it names several hosts; name one".into());
        }
        let port = take("port").map_or(Ok(DEFAULT_PORT), |port| port.parse().map_err(|_| "its port is not a port"))?;
        let user = take("user").ok_or("it names no user, as postgres://USER@HOST/DATABASE does")?;
        let root_certificate = take("sslrootcert");
        let ssl_mode = match take("sslmode").as_deref() {
            None if root_certificate.is_none() && is_local(&host) => SslMode::Prefer,
            Some("disable") => SslMode::Disable,
            Some("allow") => SslMode::Allow,
            Some("prefer") => SslMode::Prefer,
            Some("require") if root_certificate.is_none() => SslMode::Require,
            Some("require" | "verify-ca") => SslMode::VerifyCa,
            None | Some("verify-full") => SslMode::VerifyFull,
            Some(_) => return Err("sslmode must be disable, allow, prefer, require, verify-ca or verify-full".into()),
        };
        if ssl_mode == SslMode::VerifyCa && root_certificate.as_deref().is_none_or(|file| file == "system") {
            return Err("anyone can get a certificate that the system trusts, so use sslmode=verify-full, or name \
                        your own authority's file in sslrootcert"
                .into());
        }
        let binding = match take("channel_binding").as_deref() {
            Some("disable") => Binding::Disable,
            None | Some("prefer") => Binding::Prefer,
            Some("require") => Binding::Require,
            Some(_) => return Err("channel_binding must be disable, prefer or require".into()),
        };
        let connect_timeout = match take("connect_timeout").map(|seconds| seconds.parse()) {
            None => DEFAULT_CONNECT_TIMEOUT,
            Some(Ok(seconds @ 1..=3600)) => Duration::from_secs(seconds),
            Some(_) => return Err("connect_timeout must be from 1 to 3600 seconds".into()),
        };
        let (certificate, key) = (take("sslcert"), take("sslkey"));
        if certificate.is_some() != key.is_some() {
            return Err("sslcert and sslkey go together".into());
        }
        Ok(Self {
            database: take("dbname").unwrap_or_else(|| user.clone()),
            password: take("password"),
            key_password: take("sslpassword"),
            application: take("application_name").unwrap_or_else(|| "wasmill".into()),
            options: take("options"),
            host,
            port,
            user,
            ssl_mode,
            binding,
            root_certificate,
            certificate,
            key,
            connect_timeout,
        })
    }

    pub fn is_unix(&self) -> bool {
        self.host.starts_with('/')
    }

    pub fn is_local(&self) -> bool {
        is_local(&self.host)
    }

    pub fn secrets(&self) -> Vec<String> {
        self.password.iter().chain(&self.key_password).cloned().collect()
    }
}

fn is_local(host: &str) -> bool {
    host.starts_with('/') || host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Each part of the URL under its parameter's name. Unlike the web's URLs, these may have a user without a host, and `+` is no space.
fn parameters(url: &str) -> Result<BTreeMap<&'static str, String>, String> {
    if url.len() > MAX_URL_BYTES {
        return Err(format!("it is longer than the limit of {MAX_URL_BYTES} bytes"));
    }
    let rest = ["postgres://", "postgresql://"].iter().find_map(|scheme| url.trim().strip_prefix(scheme));
    let rest = rest.ok_or("it must look like postgres://USER@HOST:PORT/DATABASE")?;
    let (authority, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    // Otherwise part of a password could pass for the host or the database, which messages show.
    if rest.contains('@') {
        return Err("write / as %2F and ? as %3F in a user or password, and @ as %40 after the host".into());
    }
    let (login, place) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (host, port) = match place.strip_prefix('[').and_then(|place| place.split_once(']')) {
        Some((host, port)) => (host, port.strip_prefix(':').unwrap_or(port)),
        None => place.rsplit_once(':').unwrap_or((place, "")),
    };
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let database = path.strip_prefix('/').unwrap_or(path);
    let mut parts = vec![("user", user), ("password", password), ("host", host), ("port", port), ("dbname", database)];
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').ok_or("one of its parameters has no value")?;
        let Some(known) = PARAMETERS.iter().find(|known| **known == name) else {
            let has_password = parts.iter().skip(2).any(|(name, _)| name.ends_with("password"));
            let name = if has_password { "after the password".into() } else { format!("{name:?}") };
            return Err(format!("its parameter {name} is not one of {}", PARAMETERS.join(", ")));
        };
        parts.push((known, value));
    }
    let decode = |(name, value): (&'static str, &str)| match percent_decode_str(value).decode_utf8() {
        Ok(value) if !value.contains('\0') => Ok((name, value.into_owned())),
        _ => Err(format!("its {name} is not text")),
    };
    parts.into_iter().map(decode).collect()
}
