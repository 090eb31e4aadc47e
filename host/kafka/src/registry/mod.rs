//! The few requests of Confluent's schema registry API that sources and sinks need.

mod login;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use wasmill_api::{Fault, FaultKind, Reveal, Text};
use wasmill_formats::names::quote;
use wasmill_formats::registry::{Fetched, Language, SchemaId, SchemaRegistry, SchemaText};

use self::login::Login;
use crate::Reporter;
use crate::http::{self, Http};

const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const MAX_REFERENCES: usize = 64;
const NO_SUCH_SUBJECT: u32 = 40401;
const NO_SUCH_VERSION: u32 = 40402;
const NO_SUCH_SCHEMA: u32 = 40403;

/// It has no `Debug`, which would print the login.
pub struct Registry {
    url: Url,
    login: Login,
    headers: HeaderMap,
    http: Http,
    reporter: Reporter,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    /// Only where it was asked for by its subject.
    id: Option<u32>,
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    #[serde(default)]
    name: String,
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct Registered {
    id: u32,
    /// Only where it was looked up.
    version: Option<i64>,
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
    pub fn new(declared: &crate::RegistryConfig, folder: &Path, reveal: Reveal<'_>) -> Result<Self, Fault> {
        let mut secrets = Vec::new();
        let mut reveal = |text: &Text| {
            let value = reveal(text)?;
            secrets.extend((!matches!(text, Text::Plain(_))).then(|| value.clone()));
            Ok::<_, Fault>(value)
        };
        let url = http::url(&reveal(&declared.url)?, "schema-registry")?;
        let login = Login::new(declared.login.as_ref(), folder, &mut reveal)?;
        let header = |(name, text): (&String, &Text)| {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(reveal(text)?).ok());
            header.ok_or_else(|| {
                Fault::refused(format!("{} in `schema-registry.headers` is no HTTP header", quote(name)))
            })
        };
        let headers = declared.headers.iter().map(header).collect::<Result<_, _>>()?;
        if declared.url.secret().is_some() {
            secrets.extend([url.host_str(), url.password()].into_iter().flatten().map(str::to_owned));
        }
        if let Login::Basic { user, password } = &login {
            secrets.push(STANDARD.encode(format!("{user}:{password}")));
        }
        let ca_file = declared.ca_file.as_ref().map(|path| folder.join(path));
        let identity = declared.identity.as_ref().map(|paths| paths.each_ref().map(|path| folder.join(path)));
        let identity = identity.as_ref().map(|[certificate, key]| [&**certificate, key]);
        let http = Http::new(ca_file.as_deref(), identity, "`ca-file` and `certificate-file` in `schema-registry`")?;
        let reporter = Reporter::new(format!("the schema registry at {}", declared.url.shown()), secrets);
        Ok(Self { url, login, headers, http, reporter })
    }

    fn texts(&self, language: Language, stored: Stored, name: &str) -> Result<Fetched, Fault> {
        let kind = stored.schema_type.as_deref().unwrap_or(schema_type(Language::Avro));
        if kind != schema_type(language) {
            return Ok(Fetched::Unusable(format!("{name} is {}, not {language}", quote(kind))));
        }
        let (mut texts, mut seen) = (Vec::new(), HashSet::new());
        Ok(match self.gather(String::new(), stored, &mut texts, &mut seen)? {
            true => Fetched::Texts(texts),
            false => Fetched::Unusable(format!("{name} refers to more than {MAX_REFERENCES} others")),
        })
    }

    /// Adds a schema after all that it refers to. False if they are too many.
    fn gather(
        &self,
        name: String,
        stored: Stored,
        texts: &mut Vec<SchemaText>,
        seen: &mut HashSet<(String, i64)>,
    ) -> Result<bool, Fault> {
        let mut references = Vec::new();
        for Reference { name, subject, version } in stored.references.unwrap_or_default() {
            references.push(name.clone());
            if !seen.insert((subject.clone(), version)) {
                continue;
            }
            if seen.len() > MAX_REFERENCES {
                return Ok(false);
            }
            // Messages outlive the deletion of a version that their schema refers to.
            let referred =
                self.ask(&["subjects", &subject, "versions", &version.to_string()], &[("deleted", "true")], None)?;
            let doing = || format!("cannot fetch version {version} of {}", quote(&subject));
            if !self.gather(name, referred.map_err(|objection| self.refusal(&doing(), &objection))?, texts, seen)? {
                return Ok(false);
            }
        }
        texts.push(SchemaText { name, text: stored.schema, references });
        Ok(true)
    }

    /// Adds a schema to a subject. One that is there already needs no right to write.
    fn add(&self, subject: &str, body: &Value, needs_version: bool) -> Result<Registered, Fault> {
        let body = body.to_string();
        let look_up = || self.ask::<Registered>(&["subjects", subject], &[], Some(&body));
        let registered = match look_up()? {
            Ok(known) => Ok(known),
            Err(_) => match self.ask::<Registered>(&["subjects", subject, "versions"], &[], Some(&body))? {
                Ok(Registered { version: None, .. }) if needs_version => {
                    // A replica may lag.
                    Ok(look_up()?.map_err(|objection| {
                        Fault::passing(
                            self.refusal("cannot find the schema that it has just taken", &objection).message,
                        )
                    })?)
                }
                added => added,
            },
        };
        let doing = format!("cannot register the sink's schema under {}", quote(subject));
        registered.map_err(|objection| self.refusal(&doing, &objection))
    }

    fn refusal(&self, doing: &str, objection: &Objection) -> Fault {
        let message: String = self.reporter.scrub(&objection.message).chars().take(1000).collect();
        Fault::lasting(format!("{}: {doing}: {message} (error {})", self.reporter.name, objection.error_code))
    }

    /// Anything but an answer or an objection of the registry itself may pass: a proxy may stand before it.
    fn ask<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<&str>,
    ) -> Result<Result<T, Objection>, Fault> {
        let mut url = self.url.clone();
        url.path_segments_mut().iter_mut().for_each(|segments| _ = segments.pop_if_empty().extend(path));
        query.iter().for_each(|(name, value)| _ = url.query_pairs_mut().append_pair(name, value));
        let send = || {
            let token = self.login.token(&self.http)?;
            self.http.send(|client| {
                let request = client.request(if body.is_some() { Method::POST } else { Method::GET }, url.clone());
                let request =
                    self.login.sign(request.header(ACCEPT, MEDIA_TYPE), token.as_deref()).headers(self.headers.clone());
                body.into_iter()
                    .fold(request, |request, body| request.header(CONTENT_TYPE, MEDIA_TYPE).body(body.to_owned()))
            })
        };
        let sent = match send() {
            Ok((StatusCode::UNAUTHORIZED, _)) if self.login.renew() => send(),
            sent => sent,
        };
        let answer = sent.and_then(|(status, text)| match (status, serde_json::from_slice::<Objection>(&text)) {
            (StatusCode::OK, _) => serde_json::from_slice(&text)
                .map(Ok)
                .map_err(|_| Fault::passing("its answer is not a registry's; check the URL")),
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
                Err(Fault::lasting(format!("it answers {status}; check the login in `schema-registry`")))
            }
            (_, Ok(objection)) if status.is_client_error() => Ok(Err(objection)),
            _ => Err(Fault::passing(format!("it answers {status}"))),
        });
        answer.map_err(|fault| {
            Fault { message: self.reporter.scrub(&fault.message), ..fault }.within(&self.reporter.name)
        })
    }
}

fn schema_type(language: Language) -> &'static str {
    match language {
        Language::Avro => "AVRO",
        Language::Protobuf => "PROTOBUF",
    }
}

impl SchemaRegistry for Registry {
    fn warn(&self, fault: &Fault) {
        self.reporter.warn("outage", format_args!("{}; trying again", self.reporter.without_name(&fault.message)));
    }

    fn fetch(&self, language: Language, id: SchemaId, subject: &str) -> Result<Fetched, Fault> {
        let path = ["schemas", if let SchemaId::Guid(_) = id { "guids" } else { "ids" }, &id.to_string()];
        let found = match self.ask(&path, &[("subject", subject)], None) {
            Ok(Ok(stored)) => Ok(stored),
            Err(fault) if fault.kind == FaultKind::Passing => return Err(fault),
            first => match (first, self.ask(&path, &[], None)) {
                // A user may have rights only by subject.
                (Ok(objection), Err(fault)) if fault.kind != FaultKind::Passing => objection,
                (_, second) => second?,
            },
        };
        match found {
            Ok(stored) => self.texts(language, stored, &format!("schema {id}")),
            Err(Objection { error_code: NO_SUCH_SCHEMA, .. }) => Ok(Fetched::Nothing),
            // An id is a signed number there, and an older registry's router knows no GUID.
            Err(_) if !matches!(id, SchemaId::Number(..0x8000_0000)) => {
                Ok(Fetched::Unusable(format!("{id} is no schema's id")))
            }
            Err(objection) => Err(self.refusal(&format!("cannot fetch schema {id}"), &objection)),
        }
    }

    /// Waits for a version of a subject, or its latest, and gives its id and texts.
    fn fetch_version(
        &self,
        language: Language,
        subject: &str,
        version: Option<u32>,
    ) -> Result<(u32, Vec<SchemaText>), Fault> {
        let version = version.map_or("latest".to_owned(), |number| number.to_string());
        let name = format!("version {version} of {}", quote(subject));
        let stored = self.ask(&["subjects", subject, "versions", &version], &[], None)?;
        let stored: Stored = stored.map_err(|objection| self.refusal(&format!("cannot fetch {name}"), &objection))?;
        let why = match (stored.id, self.texts(language, stored, &name)?) {
            (Some(id), Fetched::Texts(texts)) => return Ok((id, texts)),
            (_, Fetched::Unusable(why)) => why,
            _ => format!("{name} has no id"),
        };
        Err(Fault::lasting(format!("{}: {why}", self.reporter.name)))
    }

    fn fetch_latest(&self, language: Language, subject: &str) -> Result<Fetched, Fault> {
        let name = format!("version latest of {}", quote(subject));
        match self.ask(&["subjects", subject, "versions", "latest"], &[], None)? {
            Ok(stored) => self.texts(language, stored, &name),
            Err(Objection { error_code: NO_SUCH_SUBJECT | NO_SUCH_VERSION, .. }) => Ok(Fetched::Nothing),
            Err(objection) => Err(self.refusal(&format!("cannot fetch {name}"), &objection)),
        }
    }

    fn register(&self, language: Language, subject: &str, texts: &[SchemaText]) -> Result<u32, Fault> {
        let (mut versions, mut id) = (HashMap::<&str, Option<i64>>::new(), 0);
        for (place, SchemaText { name, text, references }) in texts.iter().enumerate() {
            let mut body = json!({"schema": text});
            if language != Language::Avro {
                let reference =
                    |name: &String| json!({"name": name, "subject": name, "version": versions.get(&**name)});
                body["schemaType"] = schema_type(language).into();
                body["references"] = references.iter().map(reference).collect();
            }
            let is_referred = place + 1 < texts.len();
            let registered = self.add(if is_referred { name } else { subject }, &body, is_referred)?;
            versions.insert(name, registered.version);
            id = registered.id;
        }
        Ok(id)
    }
}
