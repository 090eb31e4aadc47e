//! What went wrong with a request, in words that hold no secret.

use std::error::Error;
use std::io::{self, ErrorKind};

use object_store::client::HttpError;
use wasmill_plan::printable;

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

    pub fn may_pass(&self) -> bool {
        self.kind == ErrorKind::Other
    }

    /// Takes out each of `secrets`, which come longest first, and makes the rest safe to print.
    pub fn scrubbed(self, secrets: &[String]) -> Self {
        let hidden = secrets.iter().fold(self.reason, |text, secret| text.replace(secret, "<secret>"));
        Self { kind: self.kind, reason: printable(&hidden).replace('\n', " ") }
    }

    /// Of a response's body only the code is kept, since the rest may echo keys and signatures.
    fn of_status(status: u16, text: &str) -> Self {
        let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>")).map(|(code, _)| code);
        let code = code.filter(|code| code.len() <= 64 && code.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        let (kind, advice) = match (status, code.unwrap_or_default()) {
            (_, "NoSuchBucket" | "ContainerNotFound") => (ErrorKind::InvalidInput, "; create the bucket"),
            (_, "RequestTimeout") | (408 | 429 | 500 | 502..=599, _) => (ErrorKind::Other, ""),
            (401 | 403, _) | (_, "ExpiredToken") => {
                (ErrorKind::PermissionDenied, "; check the credentials, and what they may do")
            }
            (300..=399, _) | (_, "AuthorizationHeaderMalformed") => (ErrorKind::InvalidInput, "; check the region"),
            (404, _) => (ErrorKind::NotFound, ""),
            _ => (ErrorKind::InvalidInput, ""),
        };
        let code = code.map(|code| format!(" ({code})")).unwrap_or_default();
        Self { kind, reason: format!("the store answers with status {status}{code}{advice}") }
    }
}

impl From<object_store::Error> for Trouble {
    fn from(error: object_store::Error) -> Self {
        let causes = || std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
        // The outer ones quote the URL, which may hold a token.
        let innermost = causes().last().map(ToString::to_string).unwrap_or_default();
        // The library's type for a status is private.
        let status = innermost.split_once("non-2xx status code: ").and_then(|(_, rest)| rest.get(..3)?.parse().ok());
        let trouble = match status {
            Some(status) => Self::of_status(status, &innermost),
            None if causes().any(|cause| cause.is::<HttpError>()) => Self::passing(innermost),
            None if innermost.starts_with("Server returned error response") => Self::of_status(500, &innermost),
            None if innermost.starts_with("Received redirect") => Self::of_status(301, ""),
            None => Self::lasting(innermost),
        };
        match error {
            object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. } => {
                Self { kind: ErrorKind::AlreadyExists, ..trouble }
            }
            object_store::Error::NotFound { .. } if status.is_none() => Self { kind: ErrorKind::NotFound, ..trouble },
            _ => trouble,
        }
    }
}

impl From<Trouble> for io::Error {
    fn from(trouble: Trouble) -> Self {
        Self::new(trouble.kind, trouble)
    }
}
