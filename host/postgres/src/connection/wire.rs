//! Sends and frames messages. Those that arrive are lent from one buffer.

use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use openssl::ssl::SslStream;
use postgres_protocol::message::frontend;
use rustix::event::PollFlags;
use wasmill_api::{Scrubber, display_size};

use super::socket::Socket;
use super::{Blame, Error};

/// The longest message that is taken from a server, and so the largest row.
pub const MAX_MESSAGE_BYTES: usize = 256 << 20;
/// The buffer starts small, since a pool has many connections, and grows to this while reads fill it.
const BUFFER_BYTES: Range<usize> = 16 << 10..1 << 20;
const HEADER_BYTES: usize = 5;

pub struct Wire {
    socket: Socket,
    pub tls: Option<SslStream<Socket>>,
    buffer: Vec<u8>,
    /// What of `buffer` has arrived, and has not been taken.
    unread: Range<usize>,
    /// The body of the message that was taken last.
    body: Range<usize>,
    /// What the next [`Self::flush`] sends.
    pub output: BytesMut,
    pub timeout: Option<Duration>,
    /// No message is waited for beyond this.
    pub deadline: Option<Instant>,
    pub most_bytes: usize,
    pub is_broken: bool,
    scrubber: Scrubber,
}

impl Wire {
    pub fn new(socket: Socket, scrubber: Scrubber) -> Self {
        Self {
            socket,
            tls: None,
            buffer: vec![0; BUFFER_BYTES.start],
            unread: 0..0,
            body: 0..0,
            output: BytesMut::new(),
            timeout: None,
            deadline: None,
            most_bytes: MAX_MESSAGE_BYTES,
            is_broken: false,
            scrubber,
        }
    }

    pub fn socket(&self) -> Socket {
        self.socket.clone()
    }

    /// Asks for TLS. Only the answer's one byte is read, so nothing sent in the clear can pass for part of the session.
    pub fn is_tls_offered(&mut self) -> Result<bool, Error> {
        frontend::ssl_request(&mut self.output);
        self.flush()?;
        let mut answer = [0];
        if !self.wait(PollFlags::IN, self.patience())? {
            return Err(self.silent());
        }
        self.socket.read_exact(&mut answer).map_err(|error| self.lost(&error))?;
        match answer {
            [b'S'] => Ok(true),
            [b'N'] => Ok(false),
            [b'E'] => Err(Error::passing("it cannot take a connection now")),
            _ => Err(Error::lasting("what answers there is not Postgres")),
        }
    }

    /// Adds a message to [`Self::output`].
    pub fn put(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<(), Error> {
        write(&mut self.output).map_err(|error| {
            self.output.clear();
            Error::lasting(format!("cannot send a statement: {error}"))
        })
    }

    pub fn flush(&mut self) -> Result<(), Error> {
        let mut output = std::mem::take(&mut self.output);
        let sent = self.send(&output);
        output.clear();
        self.output = output;
        sent
    }

    pub fn send(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        if self.is_broken {
            return Err(Error::passing("the connection was lost"));
        }
        while !bytes.is_empty() {
            let written = match &mut self.tls {
                Some(tls) => tls.write(bytes),
                None => self.socket.write(bytes),
            };
            match written {
                Ok(0) => return Err(self.lost(&ErrorKind::WriteZero.into())),
                Ok(sent) => bytes = &bytes[sent..],
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    // A server that cannot send its notices stops reading.
                    while self.peek()?.is_none() && self.fill()? {}
                    let events = if self.peek()?.is_none() { PollFlags::IN | PollFlags::OUT } else { PollFlags::OUT };
                    if !self.wait(events, self.patience())? {
                        return Err(self.silent());
                    }
                }
                Err(error) => return Err(self.lost(&error)),
            }
        }
        Ok(())
    }

    /// Takes the next message, and gives its tag.
    pub fn next(&mut self) -> Result<u8, Error> {
        loop {
            if let Some(tag) = self.next_within(Duration::ZERO)? {
                return Ok(tag);
            }
            if !self.wait(PollFlags::IN, self.patience())? {
                return Err(self.silent());
            }
        }
    }

    /// As [`Self::next`], unless none is whole in time.
    #[inline]
    pub fn next_within(&mut self, wait: Duration) -> Result<Option<u8>, Error> {
        let mut deadline = None;
        loop {
            if let Some((tag, length)) = self.peek()? {
                self.body = self.unread.start + HEADER_BYTES..self.unread.start + length;
                self.unread.start += length;
                return Ok(Some(tag));
            }
            if self.fill()? {
                continue;
            }
            let deadline = *deadline.get_or_insert_with(|| Instant::now().checked_add(wait));
            if wait.is_zero() || !self.wait(PollFlags::IN, deadline)? {
                return Ok(None);
            }
        }
    }

    /// That of the message that was taken last. Sending may overwrite it.
    #[inline]
    pub fn body(&self) -> &[u8] {
        &self.buffer[self.body.clone()]
    }

    /// The message that was taken last, as an `ErrorResponse`.
    pub fn error(&mut self) -> Error {
        let (error, is_fatal) = Error::of_server(self.body(), &self.scrubber);
        self.is_broken |= is_fatal;
        error
    }

    /// The tag and whole length of the first unread message, whether or not all of it has arrived.
    #[inline]
    fn header(&self) -> Option<(u8, usize)> {
        let [tag, length @ ..] = *self.buffer[self.unread.clone()].first_chunk::<HEADER_BYTES>()?;
        Some((tag, u32::from_be_bytes(length) as usize + 1))
    }

    #[inline]
    pub fn has_message(&self) -> bool {
        self.header().is_some_and(|(_, length)| length <= self.unread.len())
    }

    /// The header of the next message, if that is whole. Notices and notifications are passed over.
    #[inline]
    pub fn peek(&mut self) -> Result<Option<(u8, usize)>, Error> {
        while let Some((tag, length)) = self.header() {
            if !(HEADER_BYTES..=self.most_bytes).contains(&length) {
                return Err(self.misfit(length));
            }
            if length > self.unread.len() {
                break;
            }
            if !matches!(tag, b'N' | b'A') {
                return Ok(Some((tag, length)));
            }
            self.unread.start += length;
        }
        Ok(None)
    }

    /// Reads what the socket holds, and says whether there was anything. No whole message may be unread.
    pub fn fill(&mut self) -> Result<bool, Error> {
        let was_filled = self.unread.end == self.buffer.len();
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
        }
        (self.unread, self.body) = (0..self.unread.len(), 0..0);
        let usual = (self.buffer.len() << u32::from(was_filled)).min(BUFFER_BYTES.end);
        let wanted = self.header().map_or(0, |(_, length)| length).max(usual);
        if wanted != self.buffer.len() {
            self.buffer.resize(wanted, 0);
            self.buffer.shrink_to_fit();
        }
        let room = &mut self.buffer[self.unread.end..];
        let read = match &mut self.tls {
            Some(tls) => tls.read(room),
            None => self.socket.read(room),
        };
        match read {
            Ok(0) => Err(self.lost(&ErrorKind::UnexpectedEof.into())),
            Ok(bytes) => {
                self.unread.end += bytes;
                Ok(true)
            }
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(false),
            Err(error) => Err(self.lost(&error)),
        }
    }

    fn patience(&self) -> Option<Instant> {
        self.timeout.and_then(|timeout| Instant::now().checked_add(timeout)).into_iter().chain(self.deadline).min()
    }

    fn wait(&mut self, events: PollFlags, deadline: Option<Instant>) -> Result<bool, Error> {
        self.socket.wait(events, deadline).map_err(|error| self.lost(&error))
    }

    /// Gives the connection up.
    pub fn abandon(&mut self, error: Error) -> Error {
        self.is_broken = true;
        self.socket.shut();
        error
    }

    pub fn unexpected(&mut self, tag: u8) -> Error {
        self.abandon(Error::lasting(format!("the server sent an unexpected or malformed {:?} message", tag as char)))
    }

    #[cold]
    fn misfit(&mut self, length: usize) -> Error {
        if length < HEADER_BYTES {
            return self.abandon(Error::lasting("the server sent a malformed message"));
        }
        let (size, limit) = (display_size(length as u64), display_size(self.most_bytes as u64));
        let error = Error::lasting(format!("the server sent a row or message of {size}, past the limit of {limit}"));
        self.abandon(Error { blame: Blame::Row, ..error })
    }

    fn silent(&mut self) -> Error {
        self.abandon(Error::passing("the server did not answer in time"))
    }

    fn lost(&mut self, error: &io::Error) -> Error {
        self.abandon(match error.kind() {
            ErrorKind::UnexpectedEof => Error::passing("the server closed the connection"),
            _ => Error::passing(format!("the connection was lost: {error}")),
        })
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        // A farewell keeps a complaint out of the server's log. It is not worth waiting for.
        self.output.clear();
        frontend::terminate(&mut self.output);
        self.timeout = Some(Duration::ZERO);
        let _ = self.flush();
        self.socket.shut();
    }
}
