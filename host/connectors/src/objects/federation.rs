//! Google's workload identity federation, which the library lacks: another system's token is exchanged for
//! Google's, as https://google.aip.dev/auth/4117 lays down.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use object_store::CredentialProvider;
use object_store::client::{HttpClient, HttpRequest};
use object_store::gcp::GcpCredential;
use reqwest::header::HeaderName;
use reqwest::{Method, Url};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::Trouble;

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const USUAL_LIFE_SECONDS: u64 = 3600;

/// Where the other system's token comes from.
enum Source {
    File(String),
    Request(Box<HttpRequest>),
}

#[derive(derive_more::Debug)]
#[debug("Federation")] // Its fields hold secrets.
pub(super) struct Federation {
    network: HttpClient,
    source: Source,
    /// The token's field, if the source gives JSON.
    field: Option<String>,
    exchange: HttpRequest,
    /// The exchange's parameters, but for the token.
    form: Vec<(&'static str, String)>,
    /// Asks for a service account's token, which lasts for `life_seconds`.
    impersonation: Option<HttpRequest>,
    life_seconds: u64,
    /// The token in use, when it was asked for, and for how long it is used.
    held: Mutex<Option<(Arc<GcpCredential>, Instant, Duration)>>,
}

impl Federation {
    /// From a credentials file of the type `external_account`. It sends no request.
    pub fn new(file: &Value, network: HttpClient, may_ask_machine: bool) -> Result<Self, Trouble> {
        let text = |name: &str| file.pointer(&format!("/{}", name.replace('.', "/"))).and_then(Value::as_str);
        let needed = |name: &str| text(name).ok_or_else(|| flaw(&format!("has no `{name}`")));
        let to = |name: &str, method: Method| {
            request(method, needed(name)?).ok_or_else(|| flaw(&format!("has no HTTP URL in `{name}`")))
        };
        let source = match (text("credential_source.file"), text("credential_source.url")) {
            (Some(path), _) => Source::File(path.to_owned()),
            (None, Some(_)) if text("credential_source.environment_id").is_none() => {
                let mut request = to("credential_source.url", Method::GET)?;
                // No metadata address has TLS.
                if request.uri().scheme_str() != Some("https") && !may_ask_machine {
                    return Err(flaw(
                        "takes its token from an `http://` address, such as this machine's metadata address; set \
                         `object-store.instance-credentials = true` to allow that",
                    ));
                }
                for (name, value) in file["credential_source"]["headers"].as_object().into_iter().flatten() {
                    set_header(&mut request, name, value.as_str().unwrap_or_default())?;
                }
                Source::Request(Box::new(request))
            }
            _ => {
                return Err(flaw(
                    "takes its token from AWS, a program or a certificate, which wasmill cannot do; give \
                     `credential_source` a `file` or `url` with an OIDC or SAML token",
                ));
            }
        };
        let is_json = text("credential_source.format.type") == Some("json");
        let field = is_json.then(|| needed("credential_source.format.subject_token_field_name")).transpose()?;
        let account = "service_account_impersonation_url";
        let impersonation = text(account).map(|_| to(account, Method::POST)).transpose()?;
        let mut form = vec![
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange".to_owned()),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token".to_owned()),
            ("scope", SCOPE.to_owned()),
            ("audience", needed("audience")?.to_owned()),
            ("subject_token_type", needed("subject_token_type")?.to_owned()),
        ];
        let project = text("workforce_pool_user_project");
        form.extend(project.map(|project| ("options", json!({ "userProject": project }).to_string())));
        let life_seconds = file["service_account_impersonation"]["token_lifetime_seconds"].as_u64();
        Ok(Self {
            network,
            source,
            field: field.map(str::to_owned),
            exchange: to("token_url", Method::POST)?,
            form,
            impersonation,
            life_seconds: life_seconds.unwrap_or(USUAL_LIFE_SECONDS),
            held: Mutex::default(),
        })
    }

    /// It is read each time, since its owner replaces it before it expires.
    async fn own_token(&self) -> Result<String, Trouble> {
        let content = match &self.source {
            Source::File(path) => std::fs::read(path)
                .map_err(|error| flaw(&format!("names the token file {path}, which cannot be read: {error}")))?
                .into(),
            Source::Request(request) => self.send(HttpRequest::clone(request)).await?,
        };
        match &self.field {
            Some(field) => token_in(&parse(&content), field),
            None => Ok(String::from_utf8_lossy(&content).trim().to_owned()),
        }
    }

    /// A token for the store, and its life in seconds.
    async fn log_in(&self) -> Result<(String, u64), Trouble> {
        let own = self.own_token().await?;
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(&self.form)
            .append_pair("subject_token", &own)
            .finish();
        let answer = self.post(self.exchange.clone(), "application/x-www-form-urlencoded", form).await?;
        let token = token_in(&answer, "access_token")?;
        let Some(mut request) = self.impersonation.clone() else {
            return Ok((token, answer["expires_in"].as_u64().unwrap_or(USUAL_LIFE_SECONDS)));
        };
        set_header(&mut request, "authorization", &format!("Bearer {token}"))?;
        let wish = json!({ "scope": [SCOPE], "lifetime": format!("{}s", self.life_seconds) });
        let answer = self.post(request, "application/json", wish.to_string()).await?;
        Ok((token_in(&answer, "accessToken")?, self.life_seconds))
    }

    async fn post(&self, mut request: HttpRequest, kind: &str, body: String) -> Result<Value, Trouble> {
        set_header(&mut request, "content-type", kind)?;
        *request.body_mut() = body.into();
        Ok(parse(&self.send(request).await?))
    }

    async fn send(&self, request: HttpRequest) -> Result<Bytes, Trouble> {
        let (head, body) = self.network.execute(request).await.map_err(Trouble::of_network)?.into_parts();
        let body = body.bytes().await.map_err(Trouble::of_network)?;
        if head.status.is_success() {
            return Ok(body);
        }
        let error = &parse(&body)["error"];
        Err(Trouble::of_login(head.status.as_u16(), error.as_str().or(error["status"].as_str())))
    }
}

#[async_trait]
impl CredentialProvider for Federation {
    type Credential = GcpCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<GcpCredential>> {
        let mut held = self.held.lock().await;
        if let Some((token, _, _)) = held.as_ref().filter(|(_, since, usable)| since.elapsed() < *usable) {
            return Ok(token.clone());
        }
        let since = Instant::now();
        let failed = |trouble: Trouble| object_store::Error::Generic { store: "GCS", source: Box::new(trouble) };
        let (bearer, life_seconds) = self.log_in().await.map_err(failed)?;
        let token = Arc::new(GcpCredential { bearer });
        // The other half is for slow requests.
        *held = Some((token.clone(), since, Duration::from_secs(life_seconds) / 2));
        Ok(token)
    }
}

fn flaw(what: &str) -> Trouble {
    Trouble::lasting(format!("Google's credentials file {what}"))
}

fn request(method: Method, url: &str) -> Option<HttpRequest> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let mut request = HttpRequest::new(Bytes::new().into());
    (*request.method_mut(), *request.uri_mut()) = (method, url.as_str().parse().ok()?);
    Some(request)
}

fn set_header(request: &mut HttpRequest, name: &str, value: &str) -> Result<(), Trouble> {
    let header = name.parse::<HeaderName>().ok().zip(value.parse().ok());
    let (name, value) = header.ok_or_else(|| flaw("has a stray character in a header"))?;
    request.headers_mut().insert(name, value);
    Ok(())
}

fn parse(content: &[u8]) -> Value {
    serde_json::from_slice(content).unwrap_or_default()
}

/// The library panics on a token that cannot stand in a header.
fn token_in(answer: &Value, field: &str) -> Result<String, Trouble> {
    let token = answer[field].as_str().filter(|it| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_graphic()));
    token.map(str::to_owned).ok_or_else(|| flaw(&format!("leads to an answer without a token in `{field}`")))
}
