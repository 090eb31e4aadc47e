//! `COPY` in both directions, which also carries replication.

use std::time::Duration;

use bytes::BufMut;
use postgres_protocol::message::frontend;

use super::{Connection, Error};

/// The server holds a whole message in memory, and a row may span several.
const CHUNK_BYTES: usize = 64 << 10;

/// What a copy from the server brings next.
#[derive(Debug, PartialEq, Eq)]
pub enum Copied<'a> {
    /// One message: a row of `COPY`, or a message of replication.
    Data(&'a [u8]),
    /// Nothing yet.
    Quiet,
    /// The copy is over, and the connection takes statements again.
    Done,
}

impl Connection {
    /// Starts a `COPY … TO STDOUT` or a `START_REPLICATION`.
    pub fn copy_out(&mut self, sql: &str) -> Result<(), Error> {
        self.start_copy(sql, b"HW")
    }

    /// Starts a `COPY … FROM STDIN`. Other statements may come before and after it.
    pub fn copy_in(&mut self, sql: &str) -> Result<(), Error> {
        self.start_copy(sql, b"G")
    }

    fn start_copy(&mut self, sql: &str, answers: &[u8]) -> Result<(), Error> {
        self.send_query(sql)?;
        loop {
            match self.wire.next()? {
                tag if answers.contains(&tag) => return Ok(()),
                b'E' => return Err(self.failure()),
                b'C' | b'S' | b'T' | b'D' => {}
                tag => return Err(self.wire.unexpected(tag)),
            }
        }
    }

    /// Waits for at most `wait`, whatever the connection's time-out.
    #[inline]
    pub fn copy_data(&mut self, wait: Duration) -> Result<Copied<'_>, Error> {
        match self.wire.next_within(wait)? {
            Some(b'd') => Ok(Copied::Data(self.wire.body())),
            None | Some(b'S') => Ok(Copied::Quiet),
            // Replication ends only when both sides have said so. After a `COPY` the server ignores this.
            Some(b'c') => self.end_copy().map(|_| Copied::Done),
            // So ends the replication of a server that is shutting down.
            Some(b'C') => Err(self.wire.abandon(Error::passing("the server is shutting down"))),
            Some(b'E') => Err(self.failure()),
            Some(tag) => Err(self.wire.unexpected(tag)),
        }
    }

    /// Whether [`Self::copy_data`] has something without asking the socket.
    #[inline]
    pub fn has_message(&self) -> bool {
        self.wire.has_message()
    }

    /// Sends rows, or one message of replication. If the server has given the copy up, this may say why.
    pub fn send_copy_data(&mut self, data: &[u8]) -> Result<(), Error> {
        for chunk in data.chunks(CHUNK_BYTES) {
            self.wire.output.put_u8(b'd');
            self.wire.output.put_u32(chunk.len() as u32 + 4);
            self.wire.output.put_slice(chunk);
            self.wire.flush()?;
            if let Some((b'E', _)) = self.wire.peek()? {
                self.wire.next()?;
                return Err(self.failure());
            }
        }
        Ok(())
    }

    /// Ends a copy to the server, or replication. It gives the number of rows that the last statement touched.
    pub fn end_copy(&mut self) -> Result<u64, Error> {
        frontend::copy_done(&mut self.wire.output);
        self.wire.flush()?;
        self.finish(&mut |_| Ok(()))
    }
}
