//! What a request's head says of who has sent it.

use std::net::IpAddr;

use hyper::Request;
use hyper::header::{AUTHORIZATION, HOST, HeaderName};
use hyper::http::uri::Authority;

/// The values of `Host` that mean this server.
///
/// A web page can reach the port only under a name that its author controls, so names are refused
/// unless the user chose them. The port is not compared, since a tunnel changes it.
pub struct Hosts {
    name: Option<String>,
    is_loopback: bool,
}

impl Hosts {
    /// `listen` is the address as the user gave it.
    pub fn new(listen: &str, bound: IpAddr) -> Self {
        let name = listen.rsplit_once(':').map(|(name, _)| name.to_owned());
        Self { name, is_loopback: bound.to_canonical().is_loopback() }
    }

    /// Whether only this machine can connect.
    pub fn is_loopback(&self) -> bool {
        self.is_loopback
    }

    /// A request's `Host`, if it is one of them.
    pub fn of<'a, B>(&self, request: &'a Request<B>) -> Option<&'a str> {
        // A target such as `http://name/path` would override the header.
        only(request, HOST).filter(|host| self.contains(host) && request.uri().authority().is_none())
    }

    /// Whether `value` is one of them.
    pub fn contains(&self, value: &str) -> bool {
        let Some(authority) = value.parse::<Authority>().ok().filter(|_| !value.contains('@')) else { return false };
        let host = authority.host();
        match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => address.to_canonical().is_loopback() || !self.is_loopback,
            Err(_) => ["localhost"].into_iter().chain(self.name.as_deref()).any(|name| name.eq_ignore_ascii_case(host)),
        }
    }
}

/// A header that is given exactly once.
pub fn only<B>(request: &Request<B>, name: HeaderName) -> Option<&str> {
    let mut values = request.headers().get_all(name).iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}

/// The bearer token that a request offers.
pub fn bearer<B>(request: &Request<B>) -> Option<&[u8]> {
    let (scheme, token) = only(request, AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.as_bytes())
}
