//! A client of the source, which sends exactly what a test says.

use std::io::{BufReader, Write};
use std::net::TcpStream;

use super::service::Message;
use crate::support::Process;

/// Where a job's source has last said that it listens, if it has.
pub fn last_address(run: &Process) -> Option<String> {
    let log = run.printed().stderr;
    Some(log.rsplit_once("listening for rows on http://")?.1.split_once('\n')?.0.trim().to_owned())
}

/// Waits for that.
pub fn address(run: &mut Process) -> String {
    run.wait_until("it listens", |run| last_address(run).is_some());
    last_address(run).unwrap()
}

/// Its answer may be read later.
pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub fn open(address: &str) -> Option<Self> {
        TcpStream::connect(address).ok().map(|stream| Self(BufReader::new(stream)))
    }

    /// A server may refuse before it has read all, so a failure shows in the answer.
    pub fn send(&mut self, text: &str) -> &mut Self {
        let _ = self.0.get_mut().write_all(text.as_bytes());
        self
    }

    /// Each of `headers` is a whole line.
    pub fn post(&mut self, headers: &[&str], body: &str) -> &mut Self {
        let headers = String::from_iter(headers.iter().map(|line| format!("{line}\r\n")));
        self.send(&format!(
            "POST / HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-length: {}\r\n{headers}\r\n{body}",
            body.len()
        ))
    }

    pub fn answer(&mut self) -> Option<Message> {
        Message::read(&mut self.0)
    }
}

impl Message {
    pub fn status(&self) -> u16 {
        self.words[1].parse().unwrap()
    }
}

/// Absent if the connection fails.
pub fn try_post(address: &str, headers: &[&str], body: &str) -> Option<Message> {
    Connection::open(address)?.post(headers, body).answer()
}

#[track_caller]
pub fn post(address: &str, headers: &[&str], body: &str) -> Message {
    try_post(address, headers, body).expect("an answer")
}
