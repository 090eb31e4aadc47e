//! Who is let in. It looks only at a request's head, before any route does.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{CACHE_CONTROL, ORIGIN, X_CONTENT_TYPE_OPTIONS};
use axum::http::{Method, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use wasmill_http::server::{Hosts, bearer, only};

use super::{Rejection, dashboard};
use crate::Token;

/// For monitors, which cannot learn each run's token. They show no row and change nothing.
const MONITORED: [&str; 3] = ["/metrics", "/healthz", "/readyz"];

struct Guard {
    hosts: Hosts,
    token: Token,
    viewer: Token,
}

pub(super) fn guard(router: Router, hosts: Hosts, token: Token, viewer: Token) -> Router {
    router.layer(middleware::from_fn_with_state(Arc::new(Guard { hosts, token, viewer }), admit))
}

async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let response = match guard.check(&request) {
        Ok(()) => next.run(request).await,
        Err(rejection) => rejection.into_response(),
    };
    ([(CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], response).into_response()
}

impl Guard {
    fn check(&self, request: &Request) -> Result<(), Rejection> {
        let forbidden = |reason: &str| Rejection(StatusCode::FORBIDDEN, reason.to_owned());
        let (path, only_reads) = (request.uri().path(), [Method::GET, Method::HEAD].contains(request.method()));
        let is_monitored = only_reads && MONITORED.contains(&path);
        // On a network they come by service names, and could as well come by address.
        if is_monitored && !self.hosts.is_loopback() {
            return Ok(());
        }
        let host = self.hosts.of(request).ok_or_else(|| {
            forbidden("the Host header is foreign; reach the job by its IP address, or by the name given to --listen")
        })?;
        let is_own = |origin: &str| origin.strip_prefix("http://").is_some_and(|rest| rest.eq_ignore_ascii_case(host));
        if request.headers().contains_key(ORIGIN) && !only(request, ORIGIN).is_some_and(is_own) {
            return Err(forbidden("the Origin header is foreign; pages of other sites may not call this API"));
        }
        if is_monitored || (only_reads && dashboard::FILES.iter().any(|(own, ..)| *own == path)) {
            return Ok(());
        }
        match bearer(request) {
            Some(token) if self.token.matches(token) || (only_reads && self.viewer.matches(token)) => Ok(()),
            _ => Err(Rejection(
                StatusCode::UNAUTHORIZED,
                "the bearer token is missing or wrong; each run writes a new one to control.json in its state folder"
                    .to_owned(),
            )),
        }
    }
}
