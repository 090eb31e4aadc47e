//! Who is let in. It looks only at a request's head, before any route does.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, HOST, ORIGIN, X_CONTENT_TYPE_OPTIONS};
use axum::http::uri::Authority;
use axum::http::{HeaderName, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};

use super::Rejection;
use crate::Token;

/// The values of `Host` that mean this server.
///
/// A web page can reach the port only under a name that its author controls, so names are refused
/// unless the user chose them. The port is not compared, since a tunnel changes it.
pub(crate) struct Hosts {
    name: Option<String>,
    is_loopback: bool,
}

impl Hosts {
    pub fn new(listen: &str, bound: IpAddr) -> Self {
        let name = listen.rsplit_once(':').map(|(name, _)| name.to_owned());
        Self { name, is_loopback: bound.to_canonical().is_loopback() }
    }

    pub fn contains(&self, value: &str) -> bool {
        let Some(authority) = value.parse::<Authority>().ok().filter(|_| !value.contains('@')) else { return false };
        let host = authority.host();
        match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => address.to_canonical().is_loopback() || !self.is_loopback,
            Err(_) => ["localhost"].into_iter().chain(self.name.as_deref()).any(|name| name.eq_ignore_ascii_case(host)),
        }
    }
}

struct Guard {
    hosts: Hosts,
    token: Token,
}

pub(super) fn guard(router: Router, hosts: Hosts, token: Token) -> Router {
    router.layer(middleware::from_fn_with_state(Arc::new(Guard { hosts, token }), admit))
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
        // A target such as `http://name/path` would override the header.
        let host = only(request, HOST).filter(|host| self.hosts.contains(host) && request.uri().authority().is_none());
        let host = host.ok_or_else(|| {
            forbidden("the Host header is foreign; reach the job by its IP address, or by the name given to --listen")
        })?;
        let is_own = |origin: &str| origin.strip_prefix("http://").is_some_and(|rest| rest.eq_ignore_ascii_case(host));
        if request.headers().contains_key(ORIGIN) && !only(request, ORIGIN).is_some_and(is_own) {
            return Err(forbidden("the Origin header is foreign; pages of other sites may not call this API"));
        }
        match only(request, AUTHORIZATION).and_then(|value| value.split_once(' ')) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") && self.token.matches(token.as_bytes()) => {
                Ok(())
            }
            _ => Err(Rejection(
                StatusCode::UNAUTHORIZED,
                "the bearer token is missing or wrong; each run writes a new one to control.json in its state folder"
                    .to_owned(),
            )),
        }
    }
}

/// A header that is given exactly once.
fn only(request: &Request, name: HeaderName) -> Option<&str> {
    let mut values = request.headers().get_all(name).iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}
