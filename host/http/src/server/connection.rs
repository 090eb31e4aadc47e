//! The life of a connection. Every wait on the client has a deadline.

use std::convert::Infallible;
use std::error::Error;
use std::pin::pin;
use std::time::Duration;

use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::io::{self, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::{Closed, ConnectionLimits};

const MAX_HEAD_BYTES: usize = 64 << 10;
/// Accepting fails for as long as the process is out of descriptors.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const LINGER: Duration = Duration::from_secs(1);

/// What answers requests.
pub trait Answers:
    Service<Request<Incoming>, Response = Response<Self::Body>, Error = Infallible, Future: Send + 'static>
    + Clone
    + Send
    + Sync
    + 'static
{
    /// That of its answers.
    type Body: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static;
}

impl<S, B> Answers for S
where
    S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible, Future: Send + 'static>,
    S: Clone + Send + Sync + 'static,
    B: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
{
    type Body = B;
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Connected,
    Asked,
    Answered,
}

pub(super) async fn serve(listener: TcpListener, service: impl Answers, limits: ConnectionLimits, closed: Closed) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            () = closed.wait() => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < limits.connections => match accepted {
                Ok((stream, _)) => {
                    // Those who wait to be accepted get a turn only if a connection ends.
                    let keeps_alive = limits.keeps_alive && connections.len() < limits.connections - limits.connections / 8;
                    let limits = ConnectionLimits { keeps_alive, ..limits };
                    connections.spawn(attend(stream, service.clone(), limits, closed.clone()));
                }
                Err(_) => sleep(ACCEPT_RETRY).await,
            },
        }
    }
    drop(listener);
    let _ = timeout(limits.grace, async { while connections.join_next().await.is_some() {} }).await;
}

/// A connection's errors concern only its client, so none is reported.
async fn attend(mut stream: TcpStream, service: impl Answers, limits: ConnectionLimits, closed: Closed) {
    let _ = stream.set_nodelay(true);
    let (phase, mut watched) = watch::channel(Phase::Connected);
    let service = service_fn(|request| {
        phase.send_replace(Phase::Asked);
        let (answer, phase) = (service.call(request), phase.clone());
        async move {
            let answer = answer.await;
            phase.send_replace(Phase::Answered);
            answer
        }
    });
    let mut http = http1::Builder::new();
    http.keep_alive(limits.keeps_alive).half_close(true).max_buf_size(MAX_HEAD_BYTES);
    {
        let (mut connection, mut is_closing) = (pin!(http.serve_connection(TokioIo::new(&mut stream), service)), false);
        loop {
            let phase = *watched.borrow_and_update();
            tokio::select! {
                biased;
                _ = &mut connection => break,
                _ = watched.changed() => {}
                () = sleep(limits.patience), if phase != Phase::Asked => return,
                () = closed.wait(), if !is_closing => {
                    if phase == Phase::Connected {
                        return;
                    }
                    connection.as_mut().graceful_shutdown();
                    is_closing = true;
                }
            }
        }
    }
    // Closing with bytes unread resets the connection, and a client that is still sending would lose its refusal.
    let _ = stream.shutdown().await;
    let mut nowhere = io::sink();
    tokio::select! {
        _ = timeout(LINGER, io::copy(&mut stream, &mut nowhere)) => {}
        () = closed.wait() => {}
    }
}
