//! The `url` key, and the server that it names.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use postgres_protocol::message::frontend;
use serde::Serialize;
use wasmill_api::config::{Checked, Key, Kind, Place, Table};
use wasmill_api::{Fault, Reveal, Scrubber, Text};

use super::address::{Address, SslMode};
use super::socket::Socket;
use super::{Connection, Error, login};

/// The key that [`Url::read`] reads.
pub const URL: Key = Key(
    "url",
    Kind::Secret,
    "The database, as postgres://USER@HOST:PORT/DATABASE. With a password it must be a secret",
);

/// A connection URL, as the job gives it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Url(Text);

impl Url {
    /// Reads a step's `url`.
    pub fn read(table: Table<'_>) -> Checked<Self> {
        let text = table.need("url")?.text()?;
        if let Text::Plain(url) = &text {
            // A flaw at the key would quote its line, which may hold a password.
            let flaw = |why: &str| Place::Job.flaw(format!("the `url` of step {} cannot be used: {why}", table.name()));
            if !Address::parse(url).map_err(|why| flaw(&why))?.secrets().is_empty() {
                let flaw = flaw("a URL with a password must be a secret");
                return Err(flaw.hint("export it as PG_URL, and write url = { secret = \"PG_URL\" }"));
            }
        }
        Ok(Self(text))
    }

    /// As a plan shows it.
    pub fn label(&self) -> String {
        self.0.label()
    }

    /// Reaches nothing yet. `folder` is the job file's.
    pub fn server(&self, folder: &Path, reveal: Reveal<'_>) -> Result<Server, Fault> {
        let address = Address::parse(&reveal(&self.0)?)
            .map_err(|why| Fault::refused(format!("the URL {} cannot be used: {why}", self.label())))?;
        Ok(Server(Arc::new((address, folder.into()))))
    }
}

/// A database, and how to log in to it. It is shown without a secret.
#[derive(Clone)]
pub struct Server(Arc<(Address, PathBuf)>);

impl Server {
    /// A session for SQL.
    pub fn connect(&self) -> Result<Connection, Error> {
        login::connect(self, false).map_err(|error| error.within(format_args!("cannot connect to {self}")))
    }

    /// A session for logical replication. It takes SQL too, but no parameters.
    pub fn connect_for_replication(&self) -> Result<Connection, Error> {
        login::connect(self, true).map_err(|error| error.within(format_args!("cannot replicate from {self}")))
    }

    /// The role that logs in.
    pub fn user(&self) -> &str {
        &self.address().user
    }

    pub(super) fn address(&self) -> &Address {
        &self.0.0
    }

    pub(super) fn folder(&self) -> &Path {
        &self.0.1
    }

    pub(super) fn scrubber(&self) -> Scrubber {
        Scrubber::of_server(&self.address().secrets())
    }
}

impl fmt::Display for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { host, port, database, .. } = self.address();
        let host = if host.contains(':') { format!("[{host}]") } else { host.clone() };
        write!(formatter, "Postgres at {}", Scrubber::default().line(&format!("{host}:{port}/{database}")))
    }
}

/// Ends a connection's waiting from another thread.
#[derive(Clone)]
pub struct Interrupter {
    pub(super) socket: Socket,
    pub(super) server: Server,
    pub(super) process: (i32, i32),
}

impl Interrupter {
    /// Breaks the connection, so that its call returns at once.
    pub fn interrupt(&self) {
        self.socket.shut();
    }

    /// Asks the server to cancel the running statement, which it would otherwise finish even for a client that has gone.
    pub fn cancel(&self) {
        let Ok(mut wire) = login::open(&self.server, self.server.address().ssl_mode >= SslMode::Prefer) else { return };
        frontend::cancel_request(self.process.0, self.process.1, &mut wire.output);
        // The server answers only by closing.
        let _ = wire.flush().and_then(|()| wire.next());
    }
}
