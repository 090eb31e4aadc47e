//! A small blocking client, which also speaks the replication protocol. Values cross as text.

mod address;
mod copy;
mod error;
mod login;
mod query;
mod server;
mod socket;
#[cfg(test)]
mod tests;
mod tls;
mod wire;

use std::time::Duration;

pub use self::copy::Copied;
pub use self::error::{Blame, Error};
pub use self::query::{Row, Values};
pub use self::server::{Interrupter, Server, URL, Url};
use self::wire::Wire;

/// One session.
pub struct Connection {
    wire: Wire,
    server: Server,
    version: u32,
    /// The server's process, and the key that lets a statement of it be cancelled.
    process: (i32, i32),
}

impl Connection {
    /// The server's, as 150004 stands for 15.4.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// That of the server's process for this session.
    pub fn process_id(&self) -> i32 {
        self.process.0
    }

    /// Sets how long the server may be silent within a call. A longer silence breaks the connection.
    pub fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.wire.timeout = timeout;
    }

    /// Whether no further call can succeed.
    pub fn is_broken(&self) -> bool {
        self.wire.is_broken
    }

    /// For another thread.
    pub fn interrupter(&self) -> Interrupter {
        Interrupter { socket: self.wire.socket(), server: self.server.clone(), process: self.process }
    }
}

/// A name, quoted for SQL.
pub fn identifier(name: &str) -> String {
    postgres_protocol::escape::escape_identifier(name)
}

/// A string, quoted for SQL or for a replication command. The latter has no `E'…'`, and no session needs it.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
