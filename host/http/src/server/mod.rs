//! What the source and the control API share: a thread that serves connections, and the guards on each request.

mod connection;
mod guard;

use std::fmt::Display;
use std::io;
use std::net::TcpListener;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::Body;
use tokio::sync::watch;
use tokio::time::timeout;
use wasmill_api::display_duration;

pub use self::connection::Answers;
pub use self::guard::{Hosts, bearer, only};

/// What bounds slow, idle and numerous clients.
#[derive(Clone, Copy)]
pub struct ConnectionLimits {
    /// For a request's head to arrive, and for the answer to be taken.
    pub patience: Duration,
    /// For answers in flight when the server is dropped.
    pub grace: Duration,
    /// Further connections wait to be accepted.
    pub connections: usize,
    /// A connection may carry more than one request.
    pub keeps_alive: bool,
}

/// Knows when its server is being dropped.
#[derive(Clone)]
pub struct Closed(watch::Receiver<bool>);

impl Closed {
    /// Resolves then.
    pub async fn wait(&self) {
        let _ = self.0.clone().wait_for(|closed| *closed).await;
    }
}

/// Serves until it is dropped. Dropping it waits only for answers that are in flight.
pub struct Serving {
    closing: watch::Sender<bool>,
    thread: Option<JoinHandle<()>>,
}

impl Serving {
    /// `name` is its thread's. `service` may spawn tasks, which end with the server.
    pub fn start<S: Answers>(
        name: &str,
        listener: TcpListener,
        limits: ConnectionLimits,
        service: impl FnOnce(Closed) -> S,
    ) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let (closing, closed) = watch::channel(false);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (listener, service) = {
            let _context = runtime.enter();
            (tokio::net::TcpListener::from_std(listener)?, service(Closed(closed.clone())))
        };
        let serve = move || runtime.block_on(connection::serve(listener, service, limits, Closed(closed)));
        Ok(Self { closing, thread: Some(thread::Builder::new().name(name.into()).spawn(serve)?) })
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.closing.send_replace(true);
        // A panic there has been printed, and is no reason to spoil the job's own ending.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// The status and the text of an answer that is not a success.
pub type Refusal = (StatusCode, String);

/// Reads a body, with `patience` for each part and `upload_time` for all. `admit` sees the size of each part first.
pub async fn receive(
    mut body: impl Body<Data = Bytes, Error: Display> + Unpin,
    (patience, upload_time): (Duration, Duration),
    mut admit: impl FnMut(usize) -> Result<(), Refusal>,
) -> Result<Vec<u8>, Refusal> {
    let late =
        |what, limit| (StatusCode::REQUEST_TIMEOUT, format!("the upload {what} more than {}", display_duration(limit)));
    let read = async {
        let mut bytes = Vec::new();
        while let Some(frame) = timeout(patience, body.frame()).await.map_err(|_| late("stalled for", patience))? {
            let frame = frame.map_err(|error| (StatusCode::BAD_REQUEST, format!("the upload broke off: {error}")))?;
            let part = frame.data_ref().map_or(&[][..], |data| data);
            admit(part.len())?;
            bytes.extend_from_slice(part);
        }
        Ok(bytes)
    };
    timeout(upload_time, read).await.unwrap_or_else(|_| Err(late("took", upload_time)))
}
