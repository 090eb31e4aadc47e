//! What went wrong with a request, in words that hold no secret.

use std::error::Error;
use std::io::{self, ErrorKind};

#[cfg(feature = "object-stores")]
use object_store::client::HttpError;
use wasmill_api::Scrubber;

/// The codes below status 500 that S3, its token service or its SDKs give as worth another try.
const PASSING_CODES: [&str; 17] = [
    "BadDigest",
    "BandwidthLimitExceeded",
    "ConditionalRequestConflict",
    "IDPCommunicationError",
    "KMS.ThrottlingException",
    "LimitExceededException",
    "OperationAborted",
    "PriorRequestNotComplete",
    "RequestLimitExceeded",
    "RequestThrottled",
    "RequestThrottledException",
    "RequestTimeout",
    "SlowDown",
    "ThrottledException",
    "Throttling",
    "ThrottlingException",
    "TooManyRequestsException",
];

/// It travels in an [`io::Error`] of the same kind, so `Fault::io` can tell whether it may pass.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub(crate) struct Trouble {
    pub kind: ErrorKind,
    reason: String,
}

impl Trouble {
    pub fn passing(reason: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Other, reason: reason.into() }
    }

    pub fn lasting(reason: impl Into<String>) -> Self {
        Self { kind: ErrorKind::InvalidInput, reason: reason.into() }
    }

    /// The store has taken on a copy, but has not said that it is done.
    pub fn unconfirmed() -> Self {
        Self { kind: ErrorKind::WouldBlock, reason: "a copy is still under way".into() }
    }

    pub fn is_unconfirmed(&self) -> bool {
        self.kind == ErrorKind::WouldBlock
    }

    pub fn may_pass(&self) -> bool {
        self.kind == ErrorKind::Other || self.is_unconfirmed()
    }

    /// Without secrets, and safe to print.
    pub fn scrubbed(self, secrets: &Scrubber) -> Self {
        Self { kind: self.kind, reason: secrets.reason(&self.reason) }
    }

    /// An error in the body of an answer whose status is 200.
    pub fn of_late_error(body: &str) -> Self {
        Self::passing(format!("the store answers with status 200 and an error{}", show_code(code_in(body))))
    }

    #[cfg(feature = "object-stores")]
    pub fn of_network(error: HttpError) -> Self {
        Self::passing(innermost(&error).to_string())
    }

    /// The answer of a service that gives tokens.
    pub fn of_login(status: u16, code: Option<&str>) -> Self {
        let (kind, advice) = match status {
            // Azure's metadata address says 404 or 410 while it is being updated.
            404 | 408 | 410 | 429 | 500..=599 => (ErrorKind::Other, ""),
            _ => (ErrorKind::PermissionDenied, "; check the credentials"),
        };
        Self { kind, reason: format!("the login service answers with status {status}{}{advice}", show_code(code)) }
    }

    /// Of a response's body only the code is kept, since the rest may echo keys and signatures.
    fn of_status(status: u16, body: &str) -> Self {
        let code = code_in(body);
        let (kind, advice) = match (status, code.unwrap_or_default()) {
            (_, "NoSuchBucket" | "ContainerNotFound") => (ErrorKind::InvalidInput, "; create the bucket"),
            (_, "PendingCopyOperation") => return Self::unconfirmed(),
            (_, code) if PASSING_CODES.contains(&code) => (ErrorKind::Other, ""),
            (408 | 429 | 500 | 502..=599, _) => (ErrorKind::Other, ""),
            (401 | 403, _) | (_, "ExpiredToken") => {
                (ErrorKind::PermissionDenied, "; check the credentials, and what they may do")
            }
            (300..=399, _) | (_, "AuthorizationHeaderMalformed") => (ErrorKind::InvalidInput, "; check the region"),
            (404, _) => (ErrorKind::NotFound, ""),
            _ => (ErrorKind::InvalidInput, ""),
        };
        Self { kind, reason: format!("the store answers with status {status}{}{advice}", show_code(code)) }
    }
}

fn code_in(body: &str) -> Option<&str> {
    Some(body.split_once("<Code>")?.1.split_once("</Code>")?.0)
}

fn show_code(code: Option<&str>) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._".contains(&byte);
    code.filter(|it| it.len() <= 64 && it.bytes().all(is_plain)).map(|code| format!(" ({code})")).unwrap_or_default()
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&cause| cause.source())
}

/// The outer ones quote the URL, which may hold a token.
fn innermost<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    causes(error).last().unwrap_or(error)
}

/// The library's types for a status are private.
fn status_in(message: &str) -> Option<u16> {
    let rest = match message.strip_prefix("Bulk delete request failed") {
        // Azure deletes in a batch, each part of which has a status of its own.
        Some(rest) => rest.rsplit_once("(code: ")?.1,
        None => message.split_once("non-2xx status code: ")?.1,
    };
    rest.get(..3)?.parse().ok()
}

impl From<object_store::Error> for Trouble {
    fn from(error: object_store::Error) -> Self {
        if let Some(own) = innermost(&error).downcast_ref::<Self>() {
            return own.clone();
        }
        let message = innermost(&error).to_string();
        let is_login = causes(&error).any(|cause| cause.to_string().starts_with("Error performing token request"));
        let status = status_in(&message);
        let trouble = match status {
            Some(status) if is_login => Self::of_login(status, None),
            Some(status) => Self::of_status(status, &message),
            #[cfg(feature = "object-stores")]
            None if causes(&error).any(|cause| cause.is::<HttpError>()) => Self::passing(message),
            None if message.starts_with("Server returned error response") => Self::of_late_error(&message),
            None if message.starts_with("Received redirect") => Self::of_status(301, ""),
            None => Self::lasting(message),
        };
        let kind = match error {
            _ if trouble.may_pass() => trouble.kind,
            object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. } => {
                ErrorKind::AlreadyExists
            }
            object_store::Error::NotFound { .. } if status.is_none() => ErrorKind::NotFound,
            // Such a 404 is not about the object. It may come from a machine that has no role.
            object_store::Error::Generic { .. } if trouble.kind == ErrorKind::NotFound => ErrorKind::InvalidInput,
            _ => trouble.kind,
        };
        Self { kind, ..trouble }
    }
}

impl From<Trouble> for io::Error {
    fn from(trouble: Trouble) -> Self {
        Self::new(trouble.kind, wasmill_formats::StoreError(trouble.to_string()))
    }
}
