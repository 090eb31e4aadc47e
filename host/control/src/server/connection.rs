//! The life of a connection. Each carries one request, and every wait on the client has a deadline.

use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::io::{self, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::{Limits, until_closed};

const MAX_HEAD_BYTES: usize = 64 << 10;
/// Accepting fails for as long as the process is out of descriptors.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const LINGER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Phase {
    Connected,
    Asked,
    Answered,
}

pub(super) async fn serve(listener: TcpListener, router: Router, limits: Limits, closed: watch::Receiver<bool>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            () = until_closed(closed.clone()) => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < limits.connections => match accepted {
                Ok((stream, _)) => drop(connections.spawn(attend(stream, router.clone(), limits, closed.clone()))),
                Err(_) => sleep(ACCEPT_RETRY).await,
            },
        }
    }
    drop(listener);
    let _ = timeout(limits.grace, async { while connections.join_next().await.is_some() {} }).await;
}

/// A connection's errors concern only its client, so none is reported.
async fn attend(mut stream: TcpStream, router: Router, limits: Limits, closed: watch::Receiver<bool>) {
    let _ = stream.set_nodelay(true);
    let (phase, mut watched) = watch::channel(Phase::Connected);
    let router = TowerToHyperService::new(router);
    let service = service_fn(|request| {
        phase.send_replace(Phase::Asked);
        let (answer, phase) = (router.call(request), phase.clone());
        async move {
            let answer = answer.await;
            phase.send_replace(Phase::Answered);
            answer
        }
    });
    let overdue = async {
        tokio::select! {
            biased;
            _ = watched.wait_for(|phase| *phase >= Phase::Asked) => {}
            () = sleep(limits.patience) => return,
            () = until_closed(closed.clone()) => return,
        }
        let _ = watched.wait_for(|phase| *phase == Phase::Answered).await;
        sleep(limits.patience).await;
    };
    let mut http = http1::Builder::new();
    http.keep_alive(false).half_close(true).max_buf_size(MAX_HEAD_BYTES);
    tokio::select! {
        biased;
        _ = http.serve_connection(TokioIo::new(&mut stream), service) => {}
        () = overdue => return,
    }
    // Closing with bytes unread resets the connection, and a client that is still sending would lose its refusal.
    let _ = stream.shutdown().await;
    let mut nowhere = io::sink();
    tokio::select! {
        _ = timeout(LINGER, io::copy(&mut stream, &mut nowhere)) => {}
        () = until_closed(closed) => {}
    }
}
