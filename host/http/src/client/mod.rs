//! Single attempts at a service, for the lookup and the sink.

pub(crate) mod config;
mod outcome;
mod secrets;
mod template;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Certificate, Client, Method, Request, StatusCode};
use url::Host;
use wasmill_api::{Environment, Fault, Text, listed, read_text};

use self::config::Target;
use self::secrets::Secrets;
use self::template::{Template, UrlTemplate};
pub(crate) use self::template::{Unfit, Values};

pub(crate) const JSON: HeaderValue = HeaderValue::from_static("application/json");
const MAX_REDIRECTS: usize = 5;
const MAX_CA_FILE_BYTES: u64 = 4 << 20;

/// A [`Target`] with its secrets.
pub(crate) struct Service {
    /// What messages call it.
    name: String,
    method: Method,
    url: UrlTemplate,
    /// Those that name no column.
    fixed_headers: HeaderMap,
    filled_headers: Vec<(HeaderName, Template)>,
    refusals: Vec<u16>,
    timeout: Duration,
    authorities: Vec<Certificate>,
    pub secrets: Secrets,
    /// Made at the first request, since it reads the system's certificates.
    client: OnceLock<reqwest::Result<Client>>,
}

impl Service {
    pub fn new(
        target: &Target,
        method: Method,
        timeout: Duration,
        environment: &Environment<'_>,
    ) -> Result<Self, Fault> {
        let url = UrlTemplate::parse(&(environment.reveal)(&target.url)?)
            .map_err(|wanted| Fault::refused(format!("`url` must be {wanted}")))?;
        if BTreeSet::from_iter(url.rest.columns()) != target.on.iter().map(|column| &**column).collect() {
            let named = if url.rest.columns().count() == 0 { "none".into() } else { listed(url.rest.columns()) };
            return Err(Fault::refused(format!("`on` must list the columns that the secret `url` names: {named}")));
        }
        let mut service = Self {
            name: target.url.stand_in().unwrap_or_else(|| url.origin.clone()),
            method,
            url,
            fixed_headers: HeaderMap::from_iter([(ACCEPT, JSON)]),
            filled_headers: Vec::new(),
            refusals: target.refusals.clone(),
            timeout,
            authorities: target.ca_file.as_ref().map_or(Ok(Vec::new()), |path| authorities(path, environment))?,
            secrets: Secrets::default(),
            client: OnceLock::new(),
        };
        if target.url.secret().is_some() {
            service.secrets.hide_url(&service.url);
        }
        let (user, password) = (service.url.server.username(), service.url.server.password());
        if !user.is_empty() || password.is_some() {
            let login = Vec::from_iter(percent_decode_str(&format!("{user}:{}", password.unwrap_or_default())));
            service.set_secret(AUTHORIZATION, &format!("Basic {}", BASE64_STANDARD.encode(login)))?;
        }
        if let Some(token) = &target.token {
            service.set_secret(AUTHORIZATION, &format!("Bearer {}", (environment.reveal)(token)?))?;
        }
        for (name, value) in &target.headers {
            let name = HeaderName::try_from(name).map_err(|error| Fault::refused(error.to_string()))?;
            match value {
                Text::Plain(text) => {
                    service.filled_headers.push((name, Template::parse(text).map_err(Fault::refused)?))
                }
                secret => service.set_secret(name, &(environment.reveal)(secret)?)?,
            }
        }
        Ok(service)
    }

    fn set_secret(&mut self, name: HeaderName, secret: &str) -> Result<(), Fault> {
        let mut value = Template::literal(secret).header("", &|_, _| false).map_err(|_| {
            Fault::refused(format!(
                "the secret for the header `{name}` is empty, has a control character, or has white space at an end"
            ))
        })?;
        value.set_sensitive(true);
        self.secrets.hide_header(secret);
        self.fixed_headers.insert(name, value);
        Ok(())
    }

    /// One without a body.
    pub fn request(&self, values: Values<'_>) -> Result<Request, Unfit> {
        let mut request = Request::new(self.method.clone(), self.url.fill(values)?);
        *request.headers_mut() = self.fixed_headers.clone();
        for (name, template) in &self.filled_headers {
            request.headers_mut().insert(name, template.header(name.as_str(), values)?);
        }
        Ok(request)
    }

    fn client(&self) -> &reqwest::Result<Client> {
        self.client.get_or_init(|| {
            let (origin, is_get) = (self.url.server.origin(), self.method == Method::GET);
            let follow = move |attempt: Attempt<'_>| {
                // The others turn a request into a GET, whose success would say nothing of the body.
                let is_same = is_get
                    || matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
                let may = is_same && attempt.url().origin() == origin && attempt.previous().len() <= MAX_REDIRECTS;
                if may { attempt.follow() } else { attempt.stop() }
            };
            let builder = Client::builder()
                .redirect(Policy::custom(follow))
                .referer(false)
                .user_agent(concat!("wasmill/", env!("CARGO_PKG_VERSION")))
                .tls_certs_merge(self.authorities.clone());
            // A proxy has a loopback of its own.
            let is_loopback = match self.url.server.host() {
                Some(Host::Ipv4(address)) => address.is_loopback(),
                Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
                name => name == Some(Host::Domain("localhost")),
            };
            if is_loopback { builder.no_proxy() } else { builder }.build()
        })
    }
}

fn authorities(path: &str, environment: &Environment<'_>) -> Result<Vec<Certificate>, Fault> {
    let path = environment.folder.join(path);
    let text = read_text(&path, MAX_CA_FILE_BYTES)
        .map_err(|problem| Fault::refused(format!("cannot read `ca-file` {path:?}: {problem}")))?;
    let found = Certificate::from_pem_bundle(text.as_bytes()).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| Fault::refused(format!("`ca-file` {path:?} holds no PEM certificate")))
}
