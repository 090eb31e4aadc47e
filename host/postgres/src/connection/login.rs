//! Starts a session: TLS, the password, and the settings that fix how values are spelled.

use std::time::Duration;

use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};
use postgres_protocol::message::frontend;

use super::address::{Address, Binding, SslMode};
use super::socket::{KEEPALIVE_IDLE, KEEPALIVE_INTERVAL, KEEPALIVE_PROBES, Socket};
use super::wire::{MAX_MESSAGE_BYTES, Wire};
use super::{Connection, Error, Server, tls};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const OLDEST_VERSION: u32 = 12;
/// What an unknown peer may make the client hold.
const MAX_LOGIN_MESSAGE_BYTES: usize = 64 << 10;
/// They are set by a statement, since a pooler refuses most of them at the start.
const SETTINGS: &str = "SET DateStyle = 'ISO, YMD'; SET TimeZone = 'UTC'; SET IntervalStyle = 'postgres'; \
    SET bytea_output = 'hex'; SET extra_float_digits = 3; SET standard_conforming_strings = on; SET array_nulls = on; \
    SET client_min_messages = 'error'; SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0";

pub fn connect(server: &Server, replicates: bool) -> Result<Connection, Error> {
    let mode = server.address().ssl_mode;
    let attempt = |asks_for_tls| start(server, open(server, asks_for_tls)?, replicates);
    // `pg_hba.conf` may have a line only for the other kind.
    match attempt(mode >= SslMode::Prefer) {
        Err(error) if error.is("28000") && mode == SslMode::Allow => attempt(true),
        Err(error) if error.is("28000") && mode == SslMode::Prefer => attempt(false).map_err(|_| error),
        connected => connected,
    }
}

/// A connection on which nothing of the session has been said yet.
pub fn open(server: &Server, asks_for_tls: bool) -> Result<Wire, Error> {
    let address = server.address();
    let socket = Socket::connect(address).map_err(|error| Error::passing(error.to_string()))?;
    let mut wire = Wire::new(socket, server.scrubber());
    (wire.timeout, wire.most_bytes) = (Some(address.connect_timeout), MAX_LOGIN_MESSAGE_BYTES);
    if !asks_for_tls || address.is_unix() {
        return Ok(wire);
    }
    if wire.is_tls_offered()? {
        let stream = tls::handshake(&wire.socket(), address, server.folder());
        wire.tls = Some(stream.map_err(|error| wire.abandon(error))?);
    } else if address.ssl_mode >= SslMode::Require {
        let problem = "it does not offer TLS; on a network that you trust, add sslmode=disable to the URL";
        return Err(wire.abandon(Error::lasting(problem)));
    }
    Ok(wire)
}

fn start(server: &Server, mut wire: Wire, replicates: bool) -> Result<Connection, Error> {
    let address = server.address();
    let mut parameters = vec![
        ("user", address.user.as_str()),
        ("database", &address.database),
        ("application_name", &address.application),
        ("client_encoding", "UTF8"),
    ];
    parameters.extend(address.options.as_deref().map(|options| ("options", options)));
    parameters.extend(replicates.then_some(("replication", "database")));
    wire.put(|output| frontend::startup_message(parameters, output))?;
    authenticate(&mut wire, address).map_err(|error| wire.abandon(error))?;

    let mut connection = Connection { wire, server: server.clone(), version: 0, process: (0, 0) };
    loop {
        match (connection.wire.next()?, connection.wire.body()) {
            (b'K', &[a, b, c, d, e, f, g, h]) => {
                connection.process = (i32::from_be_bytes([a, b, c, d]), i32::from_be_bytes([e, f, g, h]));
            }
            (b'S', _) => {}
            (b'Z', _) => break,
            (b'E', _) => return Err(connection.wire.error()),
            (tag, _) => return Err(connection.wire.unexpected(tag)),
        }
    }
    // The server probes too, so that it lets go of what a vanished client has locked.
    let (idle, interval) = (KEEPALIVE_IDLE.as_secs(), KEEPALIVE_INTERVAL.as_secs());
    let shown = connection.query(&format!(
        "{SETTINGS}; SET tcp_keepalives_idle = {idle}; SET tcp_keepalives_interval = {interval}; \
         SET tcp_keepalives_count = {KEEPALIVE_PROBES}; SELECT pg_catalog.current_setting('server_version_num')"
    ))?;
    connection.version = shown.first().and_then(|row| row.number(0)).unwrap_or(0);
    match connection.version / 10_000 {
        major @ ..OLDEST_VERSION => {
            return Err(Error::lasting(format!("it has version {major}, and wasmill needs {OLDEST_VERSION} or later")));
        }
        17.. => drop(connection.query("SET transaction_timeout = 0")?),
        _ => {}
    }
    (connection.wire.timeout, connection.wire.most_bytes) = (Some(DEFAULT_TIMEOUT), MAX_MESSAGE_BYTES);
    Ok(connection)
}

/// The kinds of authentication message.
const ACCEPTED: u32 = 0;
const CLEAR_TEXT: u32 = 3;
const MD5: u32 = 5;
const SASL: u32 = 10;
const SASL_CONTINUE: u32 = 11;
const SASL_FINAL: u32 = 12;

/// Sends what is pending, and reads the server's next word on the login.
fn exchange(wire: &mut Wire) -> Result<(u32, Vec<u8>), Error> {
    wire.flush()?;
    match (wire.next()?, wire.body().split_first_chunk()) {
        (b'R', Some((kind, rest))) => Ok((u32::from_be_bytes(*kind), rest.to_vec())),
        (b'E', _) => Err(wire.error()),
        (tag, _) => Err(wire.unexpected(tag)),
    }
}

fn expect(wire: &mut Wire, wanted: u32) -> Result<Vec<u8>, Error> {
    let (kind, rest) = exchange(wire)?;
    if kind == wanted { Ok(rest) } else { Err(wire.unexpected(b'R')) }
}

fn authenticate(wire: &mut Wire, address: &Address) -> Result<(), Error> {
    let unbound = || Error::lasting("the URL has channel_binding=require, but the server offers no SCRAM over TLS");
    let password = || {
        let missing = || Error::lasting("it asks for a password, and the URL has none");
        address.password.as_deref().map(str::as_bytes).ok_or_else(missing)
    };
    let (kind, rest) = exchange(wire)?;
    match kind {
        SASL => {
            let offers = |name: &str| rest.split(|&byte| byte == 0).any(|offered| offered == name.as_bytes());
            let end_point = wire.tls.as_ref().filter(|_| address.binding != Binding::Disable).and_then(tls::end_point);
            let (mechanism, binding) = match end_point {
                Some(hash) if offers(SCRAM_SHA_256_PLUS) => {
                    (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash))
                }
                _ if address.binding == Binding::Require => return Err(unbound()),
                _ if !offers(SCRAM_SHA_256) => return Err(unknown_method()),
                Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
                None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
            };
            let failed = |error| Error::lasting(format!("it did not prove that it knows the password: {error}"));
            let mut scram = ScramSha256::new(password()?, binding);
            wire.put(|output| frontend::sasl_initial_response(mechanism, scram.message(), output))?;
            scram.update(&expect(wire, SASL_CONTINUE)?).map_err(failed)?;
            wire.put(|output| frontend::sasl_response(scram.message(), output))?;
            scram.finish(&expect(wire, SASL_FINAL)?).map_err(failed)?;
        }
        _ if address.binding == Binding::Require => return Err(unbound()),
        ACCEPTED => return Ok(()),
        MD5 => {
            let salt = rest.try_into().map_err(|_| wire.unexpected(b'R'))?;
            let hash = md5_hash(address.user.as_bytes(), password()?, salt);
            wire.put(|output| frontend::password_message(hash.as_bytes(), output))?;
        }
        CLEAR_TEXT if wire.tls.is_some() || address.is_local() => {
            let password = password()?;
            wire.put(|output| frontend::password_message(password, output))?;
        }
        CLEAR_TEXT => {
            return Err(Error::lasting("it asks for the password in clear text, which is sent only over TLS"));
        }
        _ => return Err(unknown_method()),
    }
    expect(wire, ACCEPTED).map(drop)
}

fn unknown_method() -> Error {
    Error::lasting("it asks for a login other than by SCRAM, MD5, password or certificate")
}
