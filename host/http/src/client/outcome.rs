//! What an attempt has come to, and whose fault a failure is.

use std::error::Error;
use std::time::{Duration, SystemTime};

use reqwest::header::RETRY_AFTER;
use reqwest::{Request, Response, StatusCode};
use wasmill_api::{Fault, Unanswered, display_duration};

use super::Service;

/// A slip in a server's `Retry-After` must not stop a job for days.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// An answer that is a success, or says that there is no such thing.
pub(crate) struct Answered {
    pub status: StatusCode,
    /// Absent if it is too large.
    pub body: Option<Vec<u8>>,
}

impl Service {
    /// Makes one attempt, and reads at most `most_bytes` of its answer.
    pub async fn send(&self, request: Request, most_bytes: usize) -> Result<Answered, Unanswered> {
        let client = self.client().as_ref().map_err(|error| self.fault(&format!("cannot be called: {error}")))?;
        let attempt = async {
            let mut response = client.execute(request).await.map_err(|error| self.failure(error))?;
            let status = response.status();
            let is_answer = status.is_success() || status == StatusCode::NOT_FOUND;
            if !is_answer || self.refusals.contains(&status.as_u16()) {
                return Err(self.objection(response).await);
            }
            let body = start_of(&mut response, most_bytes).await.map_err(|error| self.failure(error))?;
            Ok(Answered { status, body: (body.len() <= most_bytes).then_some(body) })
        };
        tokio::time::timeout(self.timeout, attempt).await.unwrap_or_else(|_| {
            Err(self.away(&format!("has not answered within {}", display_duration(self.timeout)), None))
        })
    }

    /// Only a refusal quotes the body. The other texts reach the log and the status, and a body may quote a row.
    async fn objection(&self, mut response: Response) -> Unanswered {
        let (status, wait) = (response.status(), response.headers().get(RETRY_AFTER));
        let wait = wait.and_then(|value| retry_after(value.to_str().ok()?, SystemTime::now()));
        // Reading it also keeps the connection.
        let body = start_of(&mut response, self.secrets.bytes_to_quote()).await.unwrap_or_default();
        let answers = format!("answers {}", spelled(status));
        match status.as_u16() {
            code if self.refusals.contains(&code) => self.refusal(status, &body),
            408 | 425 | 429 | 502..=504 => self.away(&answers, wait),
            // An earlier attempt with the same Idempotency-Key is still under way.
            409 if wait.is_some() => self.away(&answers, wait),
            401 | 403 | 407 => self.misdirected(status, "check `token`, `headers` and the login of `url`"),
            405 => self.misdirected(status, "check `url` and `method`"),
            300..=399 => self.misdirected(
                status,
                "a redirect is not followed to another scheme, host or port, nor in a circle, nor if it drops the \
                 body, so check `url`",
            ),
            400..=499 => self.refusal(status, &body),
            _ if wait.is_some() => self.away(&answers, wait),
            code => Unanswered::Broke(format!("{} {answers} (`refusals = [{code}]` would blame the row)", self.name)),
        }
    }

    pub fn refusal(&self, status: StatusCode, body: &[u8]) -> Unanswered {
        let said = self.secrets.quote(&String::from_utf8_lossy(body));
        let colon = if said.is_empty() { "" } else { ": " };
        Unanswered::Refused(format!("{} answers {}{colon}{said}", self.name, spelled(status)))
    }

    /// For a status that every row would get, which must not empty a stream into `errors`.
    pub fn misdirected(&self, status: StatusCode, advice: &str) -> Unanswered {
        self.fault(&format!(
            "answers {}; {advice}. If it says so of single rows, `refusals = [{}]` sends them to `errors`",
            spelled(status),
            status.as_u16()
        ))
    }

    fn failure(&self, error: reqwest::Error) -> Unanswered {
        let error = error.without_url();
        // The innermost cause says the most, such as that the connection was refused.
        let cause = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
        let cause = cause.map(ToString::to_string).unwrap_or_default();
        let shown = self.secrets.quote(&cause);
        if error.is_builder() {
            Unanswered::Refused(format!("no request can be made of it: {shown}"))
        } else if cause.contains("certificate") || cause.contains("unknown ca") {
            self.fault(&format!("is not trusted: {shown}; check `url` and `ca-file`"))
        } else if error.is_connect() {
            self.away(&format!("cannot be reached: {shown}"), None)
        } else {
            Unanswered::Broke(format!("{} has dropped the request: {shown}", self.name))
        }
    }

    pub fn away(&self, what: &str, retry_after: Option<Duration>) -> Unanswered {
        Unanswered::Away { reason: format!("{} {what}", self.name), retry_after }
    }

    fn fault(&self, what: &str) -> Unanswered {
        Unanswered::Fault(Fault::lasting(format!("{} {what}", self.name)))
    }
}

fn spelled(status: StatusCode) -> String {
    status.canonical_reason().map_or_else(|| status.as_str().to_owned(), |_| status.to_string())
}

/// The body, or else a start of it that is longer than `most_bytes`.
async fn start_of(response: &mut Response, most_bytes: usize) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() <= most_bytes
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// A number of seconds, or a date.
pub(super) fn retry_after(value: &str, now: SystemTime) -> Option<Duration> {
    let wait = match value.trim().parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(now).unwrap_or_default(),
    };
    Some(wait.min(LONGEST_RETRY_AFTER))
}
