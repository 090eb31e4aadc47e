//! The server: one thread that moves bytes, and a plain thread for each call into the job.

mod dashboard;
mod guard;
mod routes;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use hyper_util::service::TowerToHyperService;
use serde::Serialize;
use wasmill_api::{Fault, FaultKind};
pub(crate) use wasmill_http::server::Hosts;
use wasmill_http::server::{ConnectionLimits, Serving};

use crate::wire::ErrorBody;
use crate::{Endpoint, Served, Token};

/// What bounds slow, idle and numerous clients.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// For a request's head to arrive, for each part of its body, and for the answer to be taken.
    pub patience: Duration,
    /// For a whole body.
    pub upload_time: Duration,
    /// For answers in flight when the server is dropped.
    pub grace: Duration,
    /// Further connections wait to be accepted.
    pub connections: usize,
    /// Calls in progress of each kind: reads, changes and stops.
    pub calls: usize,
}

pub(crate) const LIMITS: Limits = Limits {
    patience: Duration::from_secs(10),
    upload_time: Duration::from_secs(600),
    grace: Duration::from_secs(5),
    connections: 64,
    calls: 8,
};

/// Serves a job until it is dropped. Dropping it waits only for answers that are in flight.
pub struct Server {
    endpoint: Endpoint,
    /// It lets its holder read, and change nothing.
    viewer: Token,
    address: SocketAddr,
    _serving: Serving,
}

impl Server {
    /// Listens on `HOST:PORT`, with a new token. Port 0 is any free one.
    ///
    /// # Errors
    /// If the address is malformed or cannot be had.
    pub fn start(listen: &str, job: Arc<dyn Served>) -> io::Result<Self> {
        Self::start_with(listen, job, LIMITS)
    }

    pub(crate) fn start_with(listen: &str, job: Arc<dyn Served>, limits: Limits) -> io::Result<Self> {
        let listener = TcpListener::bind(listen)?;
        let address = listener.local_addr()?;
        let endpoint = Endpoint { url: format!("http://{}", reachable(address)), token: Token::random()? };
        let viewer = Token::random()?;
        let Limits { patience, grace, connections, .. } = limits;
        let one_request_each = ConnectionLimits { patience, grace, connections, keeps_alive: false };
        let serving = Serving::start("control", listener, one_request_each, |closed| {
            let (router, hosts) = (routes::router(job, limits, closed), Hosts::new(listen, address.ip()));
            TowerToHyperService::new(guard::guard(router, hosts, endpoint.token.clone(), viewer.clone()))
        })?;
        Ok(Self { endpoint, viewer, address, _serving: serving })
    }

    /// How a client on this machine reaches it.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// The dashboard's link, with a token that can only read. A browser sends no server what follows `#`.
    pub fn dashboard(&self) -> String {
        format!("{}/#{}", self.endpoint.url, self.viewer.reveal())
    }

    /// What it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

pub(crate) fn reachable(address: SocketAddr) -> SocketAddr {
    match address {
        _ if !address.ip().is_unspecified() => address,
        SocketAddr::V4(_) => (Ipv4Addr::LOCALHOST, address.port()).into(),
        SocketAddr::V6(_) => (Ipv6Addr::LOCALHOST, address.port()).into(),
    }
}

/// An answer that is not a success.
struct Rejection(StatusCode, String);

/// A request that is not well formed.
impl From<String> for Rejection {
    fn from(problem: String) -> Self {
        Self(StatusCode::BAD_REQUEST, problem)
    }
}

impl From<Fault> for Rejection {
    fn from(Fault { kind, message }: Fault) -> Self {
        Self(if kind == FaultKind::Refused { StatusCode::CONFLICT } else { StatusCode::INTERNAL_SERVER_ERROR }, message)
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let challenge = (self.0 == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        (self.0, challenge, json(&ErrorBody { error: self.1 })).into_response()
    }
}

fn json(answer: &impl Serialize) -> Response {
    match serde_json::to_string(answer) {
        Ok(text) => ([(CONTENT_TYPE, "application/json")], text + "\n").into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
