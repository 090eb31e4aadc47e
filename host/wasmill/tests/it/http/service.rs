//! A service on loopback that answers as a test says, and logs what it is asked.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::{Duration, Instant};

use openssl::ssl::SslAcceptor;
use parking_lot::Mutex;
use serde_json::Value;

/// A request or a response, as it was sent.
#[derive(Clone, Debug)]
pub struct Message {
    /// The first two words of its first line: a method and a target, or a version and a status.
    pub words: [String; 2],
    /// The names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub at: Instant,
}

impl Message {
    /// Absent once the other side has closed the connection.
    pub fn read(input: &mut impl BufRead) -> Option<Self> {
        let head: Vec<String> = input.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let mut words = head.first()?.split(' ').map(String::from);
        let headers = head[1..].iter().filter_map(|line| line.split_once(':'));
        let headers = headers.map(|(name, value)| (name.to_lowercase(), value.trim().to_owned())).collect();
        let mut message = Self { words: [words.next()?, words.next()?], headers, body: Vec::new(), at: Instant::now() };
        message.body.resize(message.header("content-length").map_or(0, |length| length.parse().unwrap()), 0);
        input.read_exact(&mut message.body).ok().map(|()| message)
    }

    pub fn method(&self) -> &str {
        &self.words[0]
    }

    /// The path and query, still percent-encoded.
    pub fn target(&self) -> &str {
        &self.words[1]
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| &**value)
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

pub struct Response {
    /// 0 closes the connection without a word.
    status: u16,
    headers: String,
    body: String,
    delay: Duration,
}

impl Response {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self { status, headers: String::new(), body: body.to_string(), delay: Duration::ZERO }
    }

    pub fn ok(body: Value) -> Self {
        Self::new(200, body)
    }

    pub fn status(status: u16) -> Self {
        Self::new(status, "")
    }

    pub fn hang_up() -> Self {
        Self::status(0)
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }
}

/// Each connection has a thread, so an answer may block. It serves until it is dropped.
pub struct Service {
    /// Such as `http://127.0.0.1:4711`.
    pub url: String,
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    answer: Box<dyn Fn(&Message) -> Response + Send + Sync>,
    log: Mutex<Vec<Message>>,
    at_once: AtomicUsize,
    most_at_once: AtomicUsize,
    is_dropped: AtomicBool,
}

impl Service {
    pub fn start(answer: impl Fn(&Message) -> Response + Send + Sync + 'static) -> Self {
        Self::start_with(None, answer)
    }

    pub fn start_with(tls: Option<SslAcceptor>, answer: impl Fn(&Message) -> Response + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, scheme) = (listener.local_addr().unwrap(), if tls.is_some() { "https" } else { "http" });
        let (log, at_once, most_at_once, is_dropped) = Default::default();
        let shared = Arc::new(Shared { answer: Box::new(answer), log, at_once, most_at_once, is_dropped });
        let own = shared.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !own.is_dropped.load(SeqCst)) {
                let (own, tls, _) = (own.clone(), tls.clone(), stream.set_nodelay(true));
                thread::spawn(move || match tls {
                    Some(tls) => own.attend(tls.accept(stream).map_err(io::Error::other)?),
                    None => own.attend(stream),
                });
            }
        });
        Self { url: format!("{scheme}://{address}"), address, shared }
    }

    /// Those so far, in the order of their arrival.
    pub fn requests(&self) -> Vec<Message> {
        self.shared.log.lock().clone()
    }

    pub fn count(&self) -> usize {
        self.shared.log.lock().len()
    }

    /// The most requests that have waited for their answers together.
    pub fn most_at_once(&self) -> usize {
        self.shared.most_at_once.load(SeqCst)
    }
}

impl Shared {
    fn attend(&self, stream: impl Read + Write) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        while let Some(request) = Message::read(&mut stream).filter(|_| !self.is_dropped.load(SeqCst)) {
            self.log.lock().push(request.clone());
            self.most_at_once.fetch_max(self.at_once.fetch_add(1, SeqCst) + 1, SeqCst);
            let Response { status, headers, body, delay } = (self.answer)(&request);
            thread::sleep(delay);
            self.at_once.fetch_sub(1, SeqCst);
            if status == 0 {
                break;
            }
            let text = format!("HTTP/1.1 {status} -\r\ncontent-length: {}\r\n{headers}\r\n{body}", body.len());
            stream.get_mut().write_all(text.as_bytes())?;
        }
        Ok(())
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.shared.is_dropped.store(true, SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}
