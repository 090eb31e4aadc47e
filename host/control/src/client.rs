//! A blocking client. It speaks plain HTTP/1.1 to the one address that it is given: no proxy, no redirect.

use std::path::Path;
use std::time::Duration;

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::client::conn::http1;
use hyper::header::{AUTHORIZATION, CONTENT_LENGTH, HOST};
use hyper::{Method, Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio::time::timeout;
use wasmill_api::Fault;
use wasmill_plan::PlanFormat;

use crate::wire::{self, ErrorBody, Query};
use crate::{Controlled, Endpoint, Rescaled, Saved, Status, Stopped, SwapAnswer, SwapRequest, Swapped, Token};

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// For requests that only read. A change takes as long as its checkpoint does.
const READ_TIME: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 64 << 20;

/// A job in another process. Its methods block, so do not call them on an async worker.
pub struct Client {
    /// `HOST:PORT`.
    address: String,
    token: Token,
}

impl Client {
    /// A client of `endpoint`. Nothing is sent yet.
    ///
    /// # Errors
    /// A refusal, if its URL is not `http://HOST:PORT`.
    pub fn new(Endpoint { url, token }: Endpoint) -> Result<Self, Fault> {
        let uri = url.parse::<Uri>().ok().filter(|uri| {
            uri.scheme_str() == Some("http") && uri.port().is_some() && uri.path() == "/" && uri.query().is_none()
        });
        // The URL is not quoted, since it may hold a password.
        let address = uri.as_ref().and_then(Uri::authority).filter(|address| !address.as_str().contains('@'));
        let address = address.ok_or_else(|| Fault::refused("the URL must have the form http://HOST:PORT"))?;
        Ok(Self { address: address.to_string(), token })
    }

    fn call(&self, method: Method, route: &str, query: &Query, body: Vec<u8>) -> Result<Bytes, Fault> {
        let address = &self.address;
        let only_reads = method == Method::GET;
        let request = Request::builder()
            .method(method)
            .uri(format!("/v1/{route}?{}", query.encode()))
            .header(HOST, address)
            .header(AUTHORIZATION, format!("Bearer {}", self.token.reveal()))
            .header(CONTENT_LENGTH, body.len())
            .body(Full::new(Bytes::from(body)))
            .map_err(|error| Fault::refused(format!("cannot make the request: {error}")))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Fault::lasting(format!("cannot start the client: {error}")))?;
        let answer = runtime.block_on(async {
            let connected = timeout(CONNECT_TIME, TcpStream::connect(address)).await;
            let stream = connected.unwrap_or_else(|late| Err(late.into())).map_err(|error| {
                Fault::refused(format!("cannot reach a job at http://{address}: {error}; check that it is running"))
            })?;
            let patience = if only_reads { READ_TIME } else { Duration::MAX };
            let answer = timeout(patience, exchange(stream, request)).await.unwrap_or_else(|late| Err(late.into()));
            answer.map_err(|error| {
                let hint = if only_reads { "" } else { "; the request may have taken effect, so see the job's log" };
                Fault::lasting(format!("no answer from the job at http://{address}: {error}{hint}"))
            })
        });
        // A name lookup that has timed out may still be running.
        runtime.shutdown_background();
        let (status, body) = answer?;
        if status == StatusCode::OK {
            return Ok(body);
        }
        let message = serde_json::from_slice::<ErrorBody>(&body)
            .map_or_else(|_| format!("http://{address} answered {status}"), |body| body.error);
        Err(if status.is_client_error() { Fault::refused(message) } else { Fault::lasting(message) })
    }

    fn post<T: DeserializeOwned>(&self, route: &str, query: &Query, body: Vec<u8>) -> Result<T, Fault> {
        self.decode(&self.call(Method::POST, route, query, body)?)
    }

    fn decode<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, Fault> {
        serde_json::from_slice(body).map_err(|error| {
            Fault::lasting(format!(
                "cannot read the answer of http://{}: {error}; is it this version of wasmill?",
                self.address
            ))
        })
    }
}

async fn exchange(stream: TcpStream, request: Request<Full<Bytes>>) -> Result<(StatusCode, Bytes), axum::BoxError> {
    stream.set_nodelay(true)?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let (head, body) = sender.send_request(request).await?.into_parts();
    Ok((head.status, Limited::new(body, MAX_ANSWER_BYTES).collect().await?.to_bytes()))
}

impl Controlled for Client {
    fn status(&self) -> Result<Status, Fault> {
        self.decode(&self.call(Method::GET, "status", &Query::default(), Vec::new())?)
    }

    fn plan(&self, format: PlanFormat) -> Result<String, Fault> {
        let text = self.call(Method::GET, "plan", &Query::default().with("format", format), Vec::new())?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    fn swap(&self, request: SwapRequest) -> Result<SwapAnswer, Fault> {
        let (query, body) = wire::encode_swap(request).map_err(Fault::refused)?;
        self.post("swap", &query, body)
    }

    fn rollback(&self, step: &str) -> Result<Swapped, Fault> {
        self.post("rollback", &Query::default().with("step", step), Vec::new())
    }

    fn rescale(&self, step: &str, parallelism: usize) -> Result<Rescaled, Fault> {
        self.post("rescale", &Query::default().with("step", step).with("parallelism", parallelism), Vec::new())
    }

    fn savepoint(&self, folder: &Path) -> Result<Saved, Fault> {
        let text =
            folder.to_str().ok_or_else(|| Fault::refused(format!("the path {folder:?} is not UTF-8; name another")))?;
        self.post("savepoint", &Query::default().with("dir", text), Vec::new())
    }

    fn stop(&self, drain: bool) -> Result<Stopped, Fault> {
        self.post("stop", &Query::default().with("drain", drain), Vec::new())
    }
}
