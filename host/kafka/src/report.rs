//! Turns librdkafka's errors into log lines and faults, none of which holds a secret.

use std::collections::HashMap;
use std::fmt::Display;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use wasmill_api::{Fault, FaultKind, Scrubber};

/// One kind of trouble is logged at most this often.
const QUIET: Duration = Duration::from_secs(10);
/// For this long, a connection's failure explains a request that timed out.
const RECENT: Duration = Duration::from_secs(45);

/// Shared by the clients of one step.
#[derive(Default)]
pub struct Reporter {
    /// Such as `Kafka at host:9092`.
    pub(crate) name: String,
    secrets: Scrubber,
    logged: Mutex<HashMap<String, Instant>>,
    last_failure: Mutex<Option<Failure>>,
    /// When the issuer of its tokens last failed to answer.
    issuer_failed_at: Mutex<Option<Instant>>,
}

struct Failure {
    at: Instant,
    reason: String,
    /// A broker and this client do not accept each other, which no retry changes.
    is_rejection: bool,
}

impl Reporter {
    pub(crate) fn new(name: String, secrets: Vec<String>) -> Self {
        Self { name, secrets: Scrubber::of_server(&secrets), ..Self::default() }
    }

    /// One of its faults' messages, for [`Self::warn`], which names the server itself.
    pub fn without_name<'a>(&self, message: &'a str) -> &'a str {
        message.strip_prefix(&self.name).and_then(|rest| rest.strip_prefix(": ")).unwrap_or(message)
    }

    /// When a connection last failed.
    pub fn failed_at(&self) -> Option<Instant> {
        self.last_failure.lock().as_ref().map(|failure| failure.at)
    }

    /// A library's or a server's text, without secrets and safe to print.
    pub fn scrub(&self, text: &str) -> String {
        self.secrets.reason(text)
    }

    /// Logs a warning, unless one of the same `kind` has just been. Kinds must be few.
    pub fn warn(&self, kind: &str, message: impl Display) {
        let mut logged = self.logged.lock();
        if logged.get(kind).is_none_or(|at| at.elapsed() >= QUIET) {
            logged.insert(kind.to_owned(), Instant::now());
            tracing::warn!("{}: {}", self.name, self.scrub(&message.to_string()));
        }
    }

    /// Takes an error that a client reports by itself, and goes on from.
    pub fn note(&self, error: &KafkaError, reason: &str) {
        let code = error.rdkafka_error_code();
        // All brokers being down only sums up the errors before it.
        if matches!(code, Some(Code::PartitionEOF | Code::AllBrokersDown)) {
            return;
        }
        let is_rejection = match code {
            // A broker turns down the last token, which has expired meanwhile.
            Some(Code::Authentication) if self.issuer_failed_at.lock().is_some_and(|at| at.elapsed() < RECENT) => false,
            // These codes also stand for a connection that was lost in the middle of its handshake.
            Some(Code::Authentication) => !reason.contains("Local:") || reason.contains("not supported"),
            Some(Code::SSL) => reason.contains("certificate"),
            // In TLS 1.3 a broker's verdict on a client's certificate comes after the handshake.
            _ => reason.contains("SSL alert") && reason.contains("certificate"),
        };
        self.note_failure(&format!("{code:?}"), reason, is_rejection);
    }

    /// Takes the failure of a request for a token.
    pub(super) fn note_issuer(&self, fault: &Fault) {
        let is_outage = fault.kind == FaultKind::Passing;
        *self.issuer_failed_at.lock() = is_outage.then(Instant::now);
        self.note_failure("issuer", &fault.message, !is_outage);
    }

    fn note_failure(&self, kind: &str, reason: &str, is_rejection: bool) {
        let mut last = self.last_failure.lock();
        if is_rejection || !last.as_ref().is_some_and(|last| last.is_rejection && last.at.elapsed() < QUIET) {
            *last = Some(Failure { at: Instant::now(), reason: self.scrub(reason), is_rejection });
        }
        drop(last);
        self.warn(kind, format_args!("{reason}; trying again"));
    }

    /// The fault, if a broker has lately turned down this client's login, or one side the other's certificate.
    pub fn rejection(&self) -> Option<Fault> {
        let last = self.last_failure.lock();
        let failure = last.as_ref().filter(|last| last.is_rejection && last.at.elapsed() < RECENT)?;
        Some(Fault::lasting(format!("cannot connect to {}: {}; check `properties`", self.name, failure.reason)))
    }

    /// The fault for an error met while `doing` something, such as `cannot list topics`. It is passing
    /// unless a person must act on it. Poll the client first, so that a timeout comes with its reason.
    pub fn fault(&self, doing: impl Display, error: &KafkaError) -> Fault {
        let code = error.rdkafka_error_code();
        let cause = match (error, code) {
            (KafkaError::Transaction(error), _) => error.string(),
            (KafkaError::ClientConfig(_, why, ..), _) => why.clone(),
            (_, Some(code)) => code.to_string(),
            (other, None) => other.to_string(),
        };
        let message = format!("{}: {doing}: {}", self.name, self.scrub(&cause));
        if let Some(advice) = code.and_then(advice) {
            return Fault::lasting(format!("{message}; {advice}"));
        }
        self.rejection().unwrap_or_else(|| match &*self.last_failure.lock() {
            Some(last) if last.at.elapsed() < RECENT => Fault::passing(format!("{message}, after: {}", last.reason)),
            _ => Fault::passing(message),
        })
    }
}

/// What to do about an error that a retry would only repeat.
fn advice(code: Code) -> Option<&'static str> {
    Some(match code {
        Code::TopicAuthorizationFailed
        | Code::GroupAuthorizationFailed
        | Code::ClusterAuthorizationFailed
        | Code::TransactionalIdAuthorizationFailed => "give this client's user the right to it",
        Code::SaslAuthenticationFailed | Code::UnsupportedSASLMechanism => "check the `sasl` properties",
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
            "raise the topic's `max.message.bytes`, or set the property `message.max.bytes` to no more than it"
        }
        Code::InvalidTopic => "check the topic's name",
        Code::InvalidRecord | Code::InvalidTimestamp | Code::PolicyViolation => "check what the topic's settings allow",
        Code::InvalidTransactionTimeout => "lower the property `transaction.timeout.ms`",
        Code::InvalidConfig | Code::InvalidArgument | Code::InvalidGroupId => "check the step's keys and `properties`",
        Code::UnsupportedVersion | Code::UnsupportedFeature | Code::UnsupportedForMessageFormat => {
            "the broker is too old for this"
        }
        Code::Fenced | Code::ProducerFenced => "another process runs the same job, so stop one of them",
        _ => return None,
    })
}
