//! SASL's OAUTHBEARER. One thread keeps a token fresh for all the clients of a connection.
//!
//! librdkafka's own way needs libcurl, and asks the issuer once for each client. Its properties keep their meaning.

use std::ffi::{CString, c_char};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::{Duration, UNIX_EPOCH};

use parking_lot::Mutex;
use rdkafka::bindings as c;
use wasmill_api::Fault;

use crate::Reporter;
use crate::http::{self, Http, Issuer, Token};

const TICK: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(1);
const ENDPOINT: &str = "sasl.oauthbearer.token.endpoint.url";

pub struct Login {
    issuer: Issuer,
    http: Http,
    /// Names and values, in turn.
    extensions: Vec<CString>,
    reporter: Arc<Reporter>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    token: Option<Token>,
    clients: Vec<Native>,
    is_renewing: bool,
}

/// A client, which lives for as long as it is listed.
#[derive(Clone, Copy, PartialEq)]
struct Native(*mut c::rd_kafka_t);

// SAFETY: a client's token may be set from any thread.
unsafe impl Send for Native {}
// SAFETY: likewise.
unsafe impl Sync for Native {}

/// Keeps one client listed.
pub struct Registration(Arc<Login>, Native);

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.state.lock().clients.retain(|client| *client != self.1);
    }
}

impl Login {
    /// Takes its own properties out of a job's. Absent if the mechanism is another.
    pub fn take(properties: &mut Vec<(String, String)>, reporter: &Arc<Reporter>) -> Result<Option<Arc<Self>>, Fault> {
        let has =
            |name: &str, wanted: &str| properties.iter().any(|it| it.0 == name && it.1.eq_ignore_ascii_case(wanted));
        if !has("sasl.mechanisms", "OAUTHBEARER") || has("enable.sasl.oauthbearer.unsecure.jwt", "true") {
            if properties.iter().any(|(name, _)| name == ENDPOINT) {
                return Err(Fault::refused(format!("`{ENDPOINT}` needs `sasl.mechanism = \"OAUTHBEARER\"`")));
            }
            return Ok(None);
        }
        let mut take = |name: &str| properties.extract_if(.., |(own, _)| own == name).last().map(|(_, value)| value);
        let is_known = [("sasl.oauthbearer.method", "oidc"), ("sasl.oauthbearer.grant.type", "client_credentials")]
            .into_iter()
            .all(|(name, only)| take(name).is_none_or(|value| value.eq_ignore_ascii_case(only)));
        let needed = [ENDPOINT, "sasl.oauthbearer.client.id", "sasl.oauthbearer.client.secret"].map(&mut take);
        let (true, [Some(url), Some(client_id), Some(client_secret)]) = (is_known, needed) else {
            return Err(Fault::refused(format!(
                "OAUTHBEARER gets its tokens by OIDC's client credentials, so it needs the properties `{ENDPOINT}`, \
                 `sasl.oauthbearer.client.id` and `sasl.oauthbearer.client.secret`, and no other method or grant"
            )));
        };
        let issuer =
            Issuer { url: http::url(&url, ENDPOINT)?, client_id, client_secret, scope: take("sasl.oauthbearer.scope") };
        let extensions = take("sasl.oauthbearer.extensions").map_or(Some(Vec::new()), |list| extensions(&list));
        let extensions = extensions.ok_or_else(|| {
            Fault::refused(
                "`sasl.oauthbearer.extensions` must be like \"NAME=VALUE,NAME=VALUE\", with only letters in a name",
            )
        })?;
        let http = Http::new(take("https.ca.location").as_deref().map(Path::new), None, "`https.ca.location`")?;
        Ok(Some(Arc::new(Self { issuer, http, extensions, reporter: reporter.clone(), state: Mutex::default() })))
    }

    /// Gives a client each token from now on.
    ///
    /// # Safety
    /// The client outlives the result.
    pub unsafe fn register(self: &Arc<Self>, client: *mut c::rd_kafka_t) -> Result<Registration, Fault> {
        let mut state = self.state.lock();
        if !state.is_renewing {
            let login = Arc::downgrade(self);
            let thread = std::thread::Builder::new().name("kafka-token".into()).spawn(move || renew(&login));
            thread.map_err(|error| Fault::io("cannot start a thread for Kafka", &error))?;
            state.is_renewing = true;
        }
        state.clients.push(Native(client));
        state.token.iter().for_each(|token| self.give(token, Native(client)));
        Ok(Registration(self.clone(), Native(client)))
    }

    /// The caller holds the lock on the list that has the client.
    fn give(&self, token: &Token, client: Native) {
        let value = CString::new(&*token.value).unwrap_or_default();
        let expiry = token.expires_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        let mut extensions: Vec<*const c_char> = self.extensions.iter().map(|text| text.as_ptr()).collect();
        let (count, mut error) = (extensions.len(), [0; 256]);
        // SAFETY: a listed client is alive, each string ends with NUL, and both arrays have the lengths that are given.
        // It refuses only a token that has expired, which is about to be replaced.
        unsafe {
            let (list, principal) = (extensions.as_mut_ptr(), c"wasmill".as_ptr());
            c::rd_kafka_oauthbearer_set_token(
                client.0,
                value.as_ptr(),
                expiry,
                principal,
                list,
                count,
                error.as_mut_ptr(),
                error.len(),
            );
        }
    }
}

/// RFC 7628 says what they may hold.
fn extensions(list: &str) -> Option<Vec<CString>> {
    let pair = |item: &str| {
        let (name, value) = item.trim().split_once('=')?;
        let is_name = !name.is_empty() && name != "auth" && name.bytes().all(|byte| byte.is_ascii_alphabetic());
        let is_value = value.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ');
        Some([CString::new(name).ok()?, CString::new(value).ok()?]).filter(|_| is_name && is_value)
    };
    Some(list.split(',').map(pair).collect::<Option<Vec<_>>>()?.concat())
}

/// Ends once there is no client.
fn renew(login: &Weak<Login>) {
    while let Some(login) = login.upgrade() {
        let mut state = login.state.lock();
        state.is_renewing = !state.clients.is_empty();
        if !state.is_renewing {
            return;
        }
        let is_due = state.token.as_ref().is_none_or(Token::is_due);
        drop(state);
        let fetched = is_due.then(|| login.issuer.fetch(&login.http));
        let rest = if matches!(fetched, Some(Err(_))) { RETRY } else { TICK };
        match fetched {
            Some(Ok(token)) => {
                let mut state = login.state.lock();
                state.clients.iter().for_each(|&client| login.give(&token, client));
                state.token = Some(token);
            }
            Some(Err(fault)) => login.reporter.note_issuer(&fault),
            None => {}
        }
        drop(login);
        std::thread::sleep(rest);
    }
}
