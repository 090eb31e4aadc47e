//! The few requests of Confluent's schema registry API that sources and sinks need.

use std::collections::HashSet;
use std::io::Read;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::blocking::Client;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Certificate, Method, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use wasmill_engine::fault::Fault;
use wasmill_plan::{RegistryLogin, Text};

use super::schema::MAX_SCHEMA_BYTES;
use crate::kafka::Reporter;
use crate::read::message::quote;

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const REQUEST_TIME: Duration = Duration::from_secs(10);
const MAX_REFERENCES: usize = 64;

/// It has no `Debug`, which would print the login.
pub struct Registry {
    url: Url,
    authorization: Option<HeaderValue>,
    authorities: Vec<Certificate>,
    /// Made at the first request, since it starts a thread.
    client: OnceLock<reqwest::Result<Client>>,
    reporter: Reporter,
}

/// What the registry has under an id.
pub enum Found {
    /// The schema, after those that it refers to.
    Texts(Vec<String>),
    /// Why no message with this id can be read.
    Unusable(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct Registered {
    id: u32,
}

/// The registry's own account of why it will not do something.
#[derive(Deserialize)]
struct Objection {
    error_code: u32,
    #[serde(default)]
    message: String,
}

impl Registry {
    /// It connects to nothing. `folder` is the job file's.
    pub fn new(
        declared: &wasmill_plan::Registry,
        folder: &Path,
        reveal: &dyn Fn(&Text) -> Result<String, Fault>,
    ) -> Result<Self, Fault> {
        let url = Url::parse(&reveal(&declared.url)?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| Fault::refused("`schema-registry` is not an http or https URL"))?;
        let (name, mut secrets) = match &declared.url {
            Text::Plain(url) => (url.clone(), Vec::new()),
            Text::Secret { secret: name } | Text::SecretFile { secret_file: name } => (
                format!("<secret {name}>"),
                [url.host_str(), url.password()].into_iter().flatten().map(str::to_owned).collect(),
            ),
        };
        let authorization = match &declared.login {
            None => None,
            Some(RegistryLogin::Token(token)) => Some(("Bearer", reveal(token)?)),
            Some(RegistryLogin::Basic { user, password }) => {
                let (name, password) = (reveal(user)?, reveal(password)?);
                let encoded = STANDARD.encode(format!("{name}:{password}"));
                secrets.extend([password].into_iter().chain((!matches!(user, Text::Plain(_))).then_some(name)));
                Some(("Basic", encoded))
            }
        };
        let authorization = authorization.map(|(scheme, proof)| {
            let header = HeaderValue::try_from(format!("{scheme} {proof}"));
            secrets.push(proof);
            header.map_err(|_| Fault::refused("`schema-registry.token` has a character that no HTTP header can hold"))
        });
        let authorization = authorization.transpose()?;
        let authorities = declared.ca_file.as_ref().map(|path| authorities(&folder.join(path))).transpose()?;
        let reporter = Reporter::new(format!("the schema registry at {name}"), secrets);
        Ok(Self { url, authorization, authorities: authorities.unwrap_or_default(), client: OnceLock::new(), reporter })
    }

    /// Logs a passing fault that is being retried, unless one has just been.
    pub fn warn(&self, fault: &Fault) {
        self.reporter.warn("outage", format_args!("{}; trying again", self.reporter.without_name(&fault.message)));
    }

    /// Waits for the schema of this id.
    pub fn fetch(&self, id: u32) -> Result<Found, Fault> {
        let stored: Stored = match self.ask(Method::GET, &["schemas", "ids", &id.to_string()], None)? {
            Ok(stored) => stored,
            Err(Objection { error_code: 40403, .. }) => {
                return Ok(Found::Unusable(format!("the schema registry has no schema {id}")));
            }
            // An id is a signed number there, and its router knows no greater one.
            Err(_) if i32::try_from(id).is_err() => return Ok(Found::Unusable(format!("{id} is no schema's id"))),
            Err(objection) => return Err(self.refusal(&format!("cannot fetch schema {id}"), &objection)),
        };
        if let Some(other) = stored.schema_type.as_ref().filter(|kind| *kind != "AVRO") {
            return Ok(Found::Unusable(format!("schema {id} is {}, not Avro", quote(other))));
        }
        let (mut texts, mut seen) = (Vec::new(), HashSet::new());
        Ok(match self.gather(stored, &mut texts, &mut seen)? {
            true => Found::Texts(texts),
            false => Found::Unusable(format!("schema {id} refers to more than {MAX_REFERENCES} others")),
        })
    }

    /// Adds a schema after all that it refers to. False if they are too many.
    fn gather(
        &self,
        stored: Stored,
        texts: &mut Vec<String>,
        seen: &mut HashSet<(String, i64)>,
    ) -> Result<bool, Fault> {
        for Reference { subject, version } in stored.references.unwrap_or_default() {
            if !seen.insert((subject.clone(), version)) {
                continue;
            }
            if seen.len() > MAX_REFERENCES {
                return Ok(false);
            }
            let referred = self.ask(Method::GET, &["subjects", &subject, "versions", &version.to_string()], None)?;
            let doing = || format!("cannot fetch version {version} of {}", quote(&subject));
            if !self.gather(referred.map_err(|objection| self.refusal(&doing(), &objection))?, texts, seen)? {
                return Ok(false);
            }
        }
        texts.push(stored.schema);
        Ok(true)
    }

    /// Waits for the id of this schema under `subject`. One that is there already needs no right to write.
    pub fn register(&self, subject: &str, schema: &str) -> Result<u32, Fault> {
        let body = json!({"schema": schema}).to_string();
        let known = self.ask(Method::POST, &["subjects", subject], Some(&body))?;
        let registered = match known {
            Ok(registered) => Ok(registered),
            Err(_) => self.ask(Method::POST, &["subjects", subject, "versions"], Some(&body))?,
        };
        let doing = format!("cannot register the sink's schema under {}", quote(subject));
        registered.map(|Registered { id }| id).map_err(|objection| self.refusal(&doing, &objection))
    }

    fn refusal(&self, doing: &str, objection: &Objection) -> Fault {
        let message: String = self.reporter.scrub(&objection.message).chars().take(1000).collect();
        Fault::lasting(format!("{}: {doing}: {message} (error {})", self.reporter.name(), objection.error_code))
    }

    /// Anything but an answer or an objection of the registry itself may pass: a proxy may stand before it.
    fn ask<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        body: Option<&str>,
    ) -> Result<Result<T, Objection>, Fault> {
        let say = |why: &str| format!("{}: {}", self.reporter.name(), self.reporter.scrub(why));
        let client = self.client.get_or_init(|| {
            let builder = Client::builder().timeout(REQUEST_TIME).redirect(reqwest::redirect::Policy::none());
            builder.tls_certs_merge(self.authorities.clone()).build()
        });
        let client = client.as_ref().map_err(|error| Fault::lasting(say(&causes(error))))?;
        let mut url = self.url.clone();
        url.path_segments_mut().iter_mut().for_each(|segments| _ = segments.pop_if_empty().extend(path));
        // Messages outlive the deletion of a version that their schema refers to.
        if method == Method::GET && path[0] == "subjects" {
            url.set_query(Some("deleted=true"));
        }
        let mut request = client.request(method, url).header(ACCEPT, MEDIA_TYPE);
        if let Some(authorization) = &self.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        if let Some(body) = body {
            request = request.header(CONTENT_TYPE, MEDIA_TYPE).body(body.to_owned());
        }
        let response = request.send().map_err(|error| match causes(&error.without_url()) {
            why if why.contains("certificate") => {
                Fault::lasting(say(&format!("{why}; check `schema-registry.ca-file`")))
            }
            why => Fault::passing(say(&why)),
        })?;
        let (status, mut text) = (response.status(), Vec::new());
        let read = response.take(MAX_SCHEMA_BYTES as u64 + 1).read_to_end(&mut text);
        if read.map_err(|error| Fault::passing(say(&causes(&error))))? > MAX_SCHEMA_BYTES {
            return Err(Fault::lasting(say("an answer is larger than 4 MiB")));
        }
        match (status, serde_json::from_slice::<Objection>(&text)) {
            (StatusCode::OK, _) => serde_json::from_slice(&text)
                .map(Ok)
                .map_err(|_| Fault::passing(say("its answer is not a registry's; check the URL"))),
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
                Err(Fault::lasting(say(&format!("it answers {status}; check the login in `schema-registry`"))))
            }
            (StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT, _) => {
                Err(Fault::passing(say(&format!("it answers {status}"))))
            }
            (_, Ok(objection)) if status.is_client_error() => Ok(Err(objection)),
            _ => Err(Fault::passing(say(&format!("it answers {status}")))),
        }
    }
}

fn authorities(path: &Path) -> Result<Vec<Certificate>, Fault> {
    let pem = std::fs::read(path).map_err(|error| Fault::refused(format!("cannot read {path:?}: {error}")))?;
    let found = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| Fault::refused(format!("{path:?} holds no PEM certificate")))
}

/// The innermost cause says the most, such as that the connection was refused.
fn causes(error: &dyn std::error::Error) -> String {
    match error.source() {
        Some(cause) => causes(cause),
        None => error.to_string(),
    }
}
