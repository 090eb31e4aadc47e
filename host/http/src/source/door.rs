//! Lets a request in, or turns it away, and answers it once its rows are durable.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::{Body, Incoming};
use hyper::header::{ALLOW, CONTENT_ENCODING, CONTENT_TYPE, HeaderValue, ORIGIN, RETRY_AFTER, WWW_AUTHENTICATE};
use hyper::{Method, Request, Response, StatusCode};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};
use tokio::time::timeout;
use wasmill_api::display_size;

use super::inbox::{Inbox, Verdict, unavailable};
use crate::IDEMPOTENCY_KEY;
use crate::client::JSON;
use crate::server::{Closed, Hosts, Refusal, bearer, only, receive};

/// For a request's head, for each part of its body, and for the next request on a connection.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
const UPLOAD_TIME: Duration = Duration::from_secs(60);
/// A request that the job has not read by then is turned away, before most clients would give up.
const UNREAD_TIME: Duration = Duration::from_secs(10);
const MAX_KEY_BYTES: usize = 255;
/// By which a load balancer finds the worker of a cluster that listens.
const HEALTH_PATH: &str = "/healthz";

pub(super) struct Door {
    pub inbox: Arc<Inbox>,
    pub token: Option<String>,
    pub hosts: Hosts,
    pub max_body_bytes: usize,
    /// A permit for each byte that may wait.
    pub room: Semaphore,
    pub closed: Closed,
}

impl Door {
    pub async fn answer(&self, request: Request<Incoming>) -> Response<Full<Bytes>> {
        if request.method() == Method::GET && request.uri().path() == HEALTH_PATH {
            return respond(StatusCode::OK, &json!({}));
        }
        match self.take(request).await {
            Ok(rows) => respond(StatusCode::OK, &json!({ "rows": rows })),
            Err((status, error)) => respond(status, &json!({ "error": error })),
        }
    }

    async fn take(&self, request: Request<Incoming>) -> Verdict {
        self.check_sender(&request)?;
        let key = check_head(&request)?;
        let too_large = || {
            let limit = display_size(self.max_body_bytes as u64);
            (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is larger than `max-body-size`, {limit}"))
        };
        if request.body().size_hint().lower() > self.max_body_bytes as u64 {
            return Err(too_large());
        }
        let mut held: Option<SemaphorePermit<'_>> = None;
        let admit = |bytes: usize| {
            if held.as_ref().map_or(0, SemaphorePermit::num_permits) + bytes > self.max_body_bytes {
                return Err(too_large());
            }
            let more = self.room.try_acquire_many(bytes as u32).map_err(|_| {
                (StatusCode::TOO_MANY_REQUESTS, "too much waits for the job; send the request again".to_owned())
            })?;
            match &mut held {
                Some(held) => held.merge(more),
                none => *none = Some(more),
            }
            Ok(())
        };
        let ended = || unavailable("the job has stopped");
        let body = tokio::select! {
            body = receive(request.into_body(), (PATIENCE, UPLOAD_TIME), admit) => body?,
            () = self.closed.wait() => return Err(ended()),
        };
        let (answer, mut verdict) = oneshot::channel();
        let number = self.inbox.post(key, body.into(), answer);
        // One that has been read waits on, since to turn it away would have it sent twice.
        loop {
            match timeout(UNREAD_TIME, &mut verdict).await {
                Ok(verdict) => return verdict.unwrap_or_else(|_| Err(ended())),
                Err(_) if self.inbox.withdraw(number) => return Err(unavailable("the job is behind")),
                Err(_) => {}
            }
        }
    }

    fn check_sender(&self, request: &Request<Incoming>) -> Result<(), Refusal> {
        let forbidden = |why| Err((StatusCode::FORBIDDEN, format!("{why}, which needs the source to have a `token`")));
        match &self.token {
            Some(token) if bearer(request).is_some_and(|offered| offered.ct_eq(token.as_bytes()).into()) => Ok(()),
            Some(_) => Err((StatusCode::UNAUTHORIZED, "the bearer token is missing or wrong".into())),
            // A browser gives each POST an origin, and this server has no page of its own.
            None if request.headers().contains_key(ORIGIN) => forbidden("the request is from a web page"),
            None if self.hosts.of(request).is_none() => forbidden("the Host header is foreign"),
            None => Ok(()),
        }
    }
}

/// Returns its Idempotency-Key.
fn check_head(request: &Request<Incoming>) -> Result<Option<String>, Refusal> {
    if request.method() != Method::POST {
        return Err((StatusCode::METHOD_NOT_ALLOWED, "send rows with POST".into()));
    }
    if request.headers().get_all(CONTENT_ENCODING).iter().any(|coding| coding != "identity") {
        return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, "send the body without a Content-Encoding".into()));
    }
    match only(request, IDEMPOTENCY_KEY).filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len())) {
        None if request.headers().contains_key(IDEMPOTENCY_KEY) => Err((
            StatusCode::BAD_REQUEST,
            format!("give one Idempotency-Key, of 1 to {MAX_KEY_BYTES} ASCII characters"),
        )),
        key => Ok(key.map(String::from)),
    }
}

fn respond(status: StatusCode, body: &Value) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::from(format!("{body}\n")));
    *response.status_mut() = status;
    let advice = match status {
        StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
        StatusCode::METHOD_NOT_ALLOWED => Some((ALLOW, "POST")),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
        _ => None,
    };
    response.headers_mut().insert(CONTENT_TYPE, JSON);
    response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
