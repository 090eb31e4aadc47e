//! Who is let in. It looks only at a request's head, before any route does.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, HOST, ORIGIN, X_CONTENT_TYPE_OPTIONS};
use axum::http::uri::Authority;
use axum::http::{HeaderName, Method, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};

use super::{Rejection, dashboard};
use crate::Token;

/// For monitors, which cannot learn each run's token. They show no row and change nothing.
const MONITORED: [&str; 3] = ["/metrics", "/healthz", "/readyz"];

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
        if is_monitored && !self.hosts.is_loopback {
            return Ok(());
        }
        // A target such as `http://name/path` would override the header.
        let host = only(request, HOST).filter(|host| self.hosts.contains(host) && request.uri().authority().is_none());
        let host = host.ok_or_else(|| {
            forbidden("the Host header is foreign; reach the job by its IP address, or by the name given to --listen")
        })?;
        let is_own = |origin: &str| origin.strip_prefix("http://").is_some_and(|rest| rest.eq_ignore_ascii_case(host));
        if request.headers().contains_key(ORIGIN) && !only(request, ORIGIN).is_some_and(is_own) {
            return Err(forbidden("the Origin header is foreign; pages of other sites may not call this API"));
        }
        if is_monitored || (only_reads && dashboard::FILES.iter().any(|(own, ..)| *own == path)) {
            return Ok(());
        }
        let offered = only(request, AUTHORIZATION).and_then(|value| value.split_once(' '));
        match offered.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.as_bytes()) {
            Some(token) if self.token.matches(token) || (only_reads && self.viewer.matches(token)) => Ok(()),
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
