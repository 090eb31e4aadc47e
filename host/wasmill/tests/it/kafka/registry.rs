//! A stand-in for a schema registry, on loopback. It has the routes and error codes that Confluent documents.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

/// `ann:open-sesame`.
pub const LOGIN: &str = "Basic YW5uOm9wZW4tc2VzYW1l";

#[derive(Default)]
pub struct State {
    /// Each subject with what it has under it. Ids count from 1.
    pub schemas: Vec<(String, Value)>,
    pub is_down: bool,
    pub wants_login: bool,
    /// A subject takes no second schema, as if it were incompatible.
    pub is_strict: bool,
    /// Such as `GET /schemas/ids/1`.
    pub requests: Vec<String>,
}

pub struct Registry {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Registry {
    /// It serves until the tests end.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let registry = Self { url: format!("http://{}/base/", listener.local_addr().unwrap()), state: Arc::default() };
        let state = registry.state.clone();
        std::thread::spawn(move || listener.incoming().for_each(|connection| _ = serve(connection.unwrap(), &state)));
        registry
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

fn serve(mut connection: TcpStream, state: &Mutex<State>) -> std::io::Result<()> {
    let mut input = BufReader::new(connection.try_clone()?);
    let head: Vec<String> = input.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    let mut body = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
    input.read_exact(&mut body)?;
    let Some((request, _)) = head.first().and_then(|line| line.rsplit_once(' ')) else { return Ok(()) };
    let (request, mut state) = (request.replace(" /base/", " /"), state.lock());
    state.requests.push(request.clone());
    let answer = match state.wants_login && header("authorization") != Some(LOGIN) {
        _ if state.is_down => Err((50001, "Error in the backend datastore")),
        true => Err((40101, "Unauthorized")),
        false => answer(&mut state, &request, serde_json::from_slice(&body).unwrap_or_default()),
    };
    let (status, text) = match answer {
        Ok(found) => (200, found.to_string()),
        Err((code, message)) => (code / 100, json!({"error_code": code, "message": message}).to_string()),
    };
    write!(connection, "HTTP/1.1 {status} -\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{text}", text.len())
}

fn answer(state: &mut State, request: &str, body: Value) -> Result<Value, (u32, &'static str)> {
    let parts: Vec<&str> = request.split('?').next().unwrap().split('/').collect();
    let index = |number: &str| number.parse::<usize>().unwrap().wrapping_sub(1);
    let versions = |subject: &str| -> Vec<(usize, Value)> {
        let numbered = state.schemas.iter().zip(1..).filter(|((owner, _), _)| owner == subject);
        numbered.map(|((_, entry), id)| (id, entry.clone())).collect()
    };
    match parts[..] {
        ["GET ", "schemas", "ids", id] => {
            state.schemas.get(index(id)).map(|(_, entry)| entry.clone()).ok_or((40403, "Schema not found"))
        }
        ["GET ", "subjects", subject, "versions", version] => {
            versions(subject).get(index(version)).map(|(_, entry)| entry.clone()).ok_or((40402, "Version not found"))
        }
        ["POST ", "subjects", subject] => match versions(subject).iter().find(|(_, entry)| *entry == body) {
            Some((id, _)) => Ok(json!({"subject": subject, "id": id})),
            None if versions(subject).is_empty() => Err((40401, "Subject not found")),
            None => Err((40403, "Schema not found")),
        },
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
