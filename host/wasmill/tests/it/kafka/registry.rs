//! A stand-in for a schema registry, on loopback. It has the routes and error codes that Confluent documents.

use std::sync::Arc;

use openssl::ssl::SslAcceptor;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use super::http::{Request, serve};

/// `ann:open-sesame`.
pub const LOGIN: &str = "Basic YW5uOm9wZW4tc2VzYW1l";

#[derive(Default)]
pub struct State {
    /// Each subject with what it has under it. Ids count from 1.
    pub schemas: Vec<(String, Value)>,
    pub is_down: bool,
    /// Headers that each request must have.
    pub wanted: Vec<(&'static str, String)>,
    /// So many more look-ups by id find nothing, as on a replica that lags.
    pub misses: usize,
    /// A subject takes no second schema, as if it were incompatible.
    pub is_strict: bool,
    /// Such as `GET /schemas/ids/1`.
    pub requests: Vec<String>,
    pub last_login: Option<String>,
}

pub struct Registry {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Registry {
    /// It serves until the tests end.
    pub fn start() -> Self {
        Self::with(None)
    }

    pub fn with(tls: Option<SslAcceptor>) -> Self {
        let (scheme, state) = (if tls.is_some() { "https" } else { "http" }, Arc::<Mutex<State>>::default());
        let own = state.clone();
        Self {
            url: format!("{scheme}://{}/base/", serve(tls, move |request| respond(&request, &mut own.lock()))),
            state,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Stores an Avro schema, and gives its id.
    pub fn add(&self, subject: &str, schema: &Value) -> u32 {
        self.store(subject, json!({"schema": schema.to_string()}))
    }

    pub fn store(&self, subject: &str, entry: Value) -> u32 {
        let schemas = &mut self.state().schemas;
        schemas.push((subject.to_owned(), entry));
        schemas.len() as u32
    }
}

fn respond(request: &Request, state: &mut State) -> (u32, Value) {
    let line = request.line.replace(" /base/", " /");
    state.requests.push(line.clone());
    state.last_login = request.header("authorization").map(str::to_owned);
    let answer = match state.wanted.iter().any(|(name, value)| request.header(name) != Some(value)) {
        _ if state.is_down => Err((50001, "Error in the backend datastore")),
        true => Err((40101, "Unauthorized")),
        false => answer(state, &line, serde_json::from_slice(&request.body).unwrap_or_default()),
    };
    answer.map_or_else(
        |(code, message)| (code / 100, json!({"error_code": code, "message": message})),
        |found| (200, found),
    )
}

fn answer(state: &mut State, request: &str, body: Value) -> Result<Value, (u32, &'static str)> {
    let parts: Vec<String> = request.split('?').next().unwrap().split('/').map(|it| it.replace("%2F", "/")).collect();
    let parts: Vec<&str> = parts.iter().map(String::as_str).collect();
    let index = |number: &str| number.parse::<usize>().unwrap().wrapping_sub(1);
    let versions = |subject: &str| -> Vec<(usize, Value)> {
        let numbered = state.schemas.iter().zip(1..).filter(|((owner, _), _)| owner == subject);
        numbered.map(|((_, entry), id)| (id, entry.clone())).collect()
    };
    match parts[..] {
        ["GET ", "schemas", ..] if state.misses > 0 => {
            state.misses -= 1;
            Err((40403, "Schema not found"))
        }
        // A schema's GUID is its id, here.
        ["GET ", "schemas", "ids" | "guids", id] => {
            let id = id.rsplit('-').next().unwrap();
            state.schemas.get(index(id)).map(|(_, entry)| entry.clone()).ok_or((40403, "Schema not found"))
        }
        ["GET ", "subjects", subject, "versions", version] => {
            let mut versions = versions(subject);
            let found = if version == "latest" { versions.pop() } else { versions.into_iter().nth(index(version)) };
            let (id, mut entry) = found.ok_or((40402, "Version not found"))?;
            entry["id"] = id.into();
            Ok(entry)
        }
        ["POST ", "subjects", subject] => {
            match versions(subject).iter().zip(1..).find(|((_, entry), _)| *entry == body) {
                Some(((id, _), version)) => Ok(json!({"subject": subject, "id": id, "version": version})),
                None if versions(subject).is_empty() => Err((40401, "Subject not found")),
                None => Err((40403, "Schema not found")),
            }
        }
        ["POST ", "subjects", subject, "versions"] if state.is_strict && !versions(subject).is_empty() => {
            Err((40900, "Schema being registered is incompatible with an earlier schema"))
        }
        ["POST ", "subjects", subject, "versions"] => {
            state.schemas.push((subject.to_owned(), body));
            Ok(json!({"id": state.schemas.len()}))
        }
        _ => Err((40400, "HTTP 404 Not Found")),
    }
}
