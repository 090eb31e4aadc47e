//! Requests to a registry or an issuer of tokens. Each waits for its answer, so no task makes one.

mod issuer;

use std::io::Read;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::blocking::{Client, RequestBuilder};
use reqwest::{Certificate, Identity, StatusCode, Url};
use wasmill_api::Fault;

pub use self::issuer::{Issuer, Token};

const REQUEST_TIME: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 4 << 20;

/// It follows no redirect, which would take a login elsewhere.
pub struct Http {
    authorities: Vec<Certificate>,
    identity: Option<Identity>,
    /// Names the keys that say whom to trust.
    trust_keys: &'static str,
    /// Made at the first request, since it starts a thread.
    client: OnceLock<reqwest::Result<Client>>,
}

impl Http {
    /// `ca_file` has more authorities to trust, and `identity` is this client's certificate and key. All are PEM.
    pub fn new(ca_file: Option<&Path>, identity: Option<[&Path; 2]>, trust_keys: &'static str) -> Result<Self, Fault> {
        let read =
            |path: &Path| std::fs::read(path).map_err(|error| Fault::refused(format!("cannot read {path:?}: {error}")));
        let authorities = ca_file.map(|path| {
            let found = Certificate::from_pem_bundle(&read(path)?).ok().filter(|found| !found.is_empty());
            found.ok_or_else(|| Fault::refused(format!("{path:?} holds no PEM certificate")))
        });
        let identity = identity.map(|[certificate, key]| {
            Identity::from_pkcs8_pem(&read(certificate)?, &read(key)?).map_err(|error| {
                Fault::refused(format!(
                    "{certificate:?} and {key:?} are not a PEM certificate and its PKCS #8 key without a password: {}",
                    innermost(&error)
                ))
            })
        });
        let (authorities, identity) = (authorities.transpose()?.unwrap_or_default(), identity.transpose()?);
        Ok(Self { authorities, identity, trust_keys, client: OnceLock::new() })
    }

    /// An answer's status and body, unless the status is one that passes. A fault does not name the server.
    pub fn send(&self, request: impl FnOnce(&Client) -> RequestBuilder) -> Result<(StatusCode, Vec<u8>), Fault> {
        let client = self.client.get_or_init(|| {
            let builder = Client::builder().timeout(REQUEST_TIME).redirect(reqwest::redirect::Policy::none());
            let builder = self.identity.iter().cloned().fold(builder, |builder, identity| builder.identity(identity));
            builder.tls_certs_merge(self.authorities.clone()).build()
        });
        let client = client.as_ref().map_err(|error| Fault::lasting(innermost(error)))?;
        let failed = |why: String| match why.contains("certificate") || why.contains("unknown ca") {
            true => Fault::lasting(format!("{why}; check {}", self.trust_keys)),
            false => Fault::passing(why),
        };
        let response = request(client).send().map_err(|error| failed(innermost(&error.without_url())))?;
        let (status, mut body) = (response.status(), Vec::new());
        if status.is_server_error() || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT) {
            return Err(Fault::passing(format!("it answers {status}")));
        }
        match response.take(MAX_ANSWER_BYTES as u64 + 1).read_to_end(&mut body) {
            Ok(..=MAX_ANSWER_BYTES) => Ok((status, body)),
            Ok(_) => Err(Fault::lasting("an answer is larger than 4 MiB")),
            Err(error) => Err(failed(innermost(&error))),
        }
    }
}

/// `key` is the job's name for it.
pub fn url(text: &str, key: &str) -> Result<Url, Fault> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Fault::refused(format!("`{key}` is not an http or https URL")))
}

/// The innermost cause says the most, such as that the connection was refused.
fn innermost(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), innermost)
}
