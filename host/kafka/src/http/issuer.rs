//! Gets bearer tokens by OAuth's client credentials: RFC 6749, section 4.4.

use std::time::{Duration, SystemTime};

use reqwest::Url;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use serde_json::Value;
use wasmill_api::Fault;
use wasmill_formats::names::quote;

use super::Http;

/// Of a token whose issuer does not say.
const USUAL_LIFETIME: Duration = Duration::from_secs(300);
const MAX_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

/// It has no `Debug`, which would print the secret.
pub struct Issuer {
    pub url: Url,
    pub client_id: String,
    pub client_secret: String,
    pub scope: Option<String>,
}

#[derive(Clone)]
pub struct Token {
    /// Printable ASCII.
    pub value: String,
    pub expires_at: SystemTime,
    renew_at: SystemTime,
}

impl Token {
    pub fn is_due(&self) -> bool {
        SystemTime::now() >= self.renew_at
    }
}

impl Issuer {
    pub fn fetch(&self, http: &Http) -> Result<Token, Fault> {
        self.ask(http).map_err(|fault| fault.within("cannot get a token"))
    }

    fn ask(&self, http: &Http) -> Result<Token, Fault> {
        let fields =
            [("grant_type", "client_credentials")].into_iter().chain(self.scope.as_deref().map(|it| ("scope", it)));
        let (form, asked_at) =
            (form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish(), SystemTime::now());
        let (status, body) = http.send(|client| {
            let request = client.post(self.url.clone()).basic_auth(&self.client_id, Some(&self.client_secret));
            request
                .header(ACCEPT, "application/json")
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                .body(form)
        })?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        if !status.is_success() {
            let error = answer["error"].as_str().map(|error| format!(", {}", quote(error))).unwrap_or_default();
            return Err(Fault::lasting(format!("the issuer answers {status}{error}")));
        }
        let value = answer["access_token"]
            .as_str()
            .filter(|it| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_graphic()));
        let value = value.ok_or_else(|| Fault::lasting("the issuer's answer has no `access_token`"))?.to_owned();
        // Some issuers write the number as a string.
        let seconds = answer["expires_in"].as_u64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
        let lifetime = seconds.map_or(USUAL_LIFETIME, |seconds| Duration::from_secs(seconds.max(1)).min(MAX_LIFETIME));
        Ok(Token { value, expires_at: asked_at + lifetime, renew_at: asked_at + lifetime * 2 / 3 })
    }
}
