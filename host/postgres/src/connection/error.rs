//! What a call can fail with, and whose fault that is.

use std::fmt;

use wasmill_api::{Fault, Scrubber};

/// Why a call failed. No text holds a secret.
#[derive(Clone, Debug)]
pub struct Error {
    /// What may be done about it.
    pub blame: Blame,
    /// The SQLSTATE. It is empty unless the server sent the error.
    pub code: String,
    /// What happened, with the server's hint.
    pub message: String,
    /// It may quote a row.
    pub detail: Option<String>,
    /// Where the server was, such as at which line of a `COPY`. It may quote a row.
    pub context: Option<String>,
}

/// What may be done about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// Another attempt may succeed.
    Passing,
    /// A person must act.
    Lasting,
    /// A value or row was refused.
    Row,
}

impl Error {
    /// One of the client's that may pass.
    pub fn passing(message: impl Into<String>) -> Self {
        Self { blame: Blame::Passing, code: String::new(), message: message.into(), detail: None, context: None }
    }

    /// One of the client's that another attempt would repeat.
    pub fn lasting(message: impl Into<String>) -> Self {
        Self { blame: Blame::Lasting, ..Self::passing(message) }
    }

    /// Whether its SQLSTATE is `code`, or is of the class `code`.
    pub fn is(&self, code: &str) -> bool {
        self.code.starts_with(code)
    }

    /// Says where it happened.
    pub fn within(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    /// Reads an `ErrorResponse`. The flag says whether the server ends the session with it.
    pub(super) fn of_server(body: &[u8], scrubber: &Scrubber) -> (Self, bool) {
        let raw = |tag: u8| body.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(&[tag]));
        let text = |tag: u8| raw(tag).map(|text| scrubber.reason(&String::from_utf8_lossy(text)));
        let code = raw(b'C').filter(|code| code.len() == 5 && code.iter().all(u8::is_ascii_alphanumeric));
        let code = String::from_utf8_lossy(code.unwrap_or(b"XX000")).into_owned();
        let mut message = text(b'M').unwrap_or_default();
        if let Some(hint) = text(b'H') {
            message = format!("{message} ({})", hint.trim_end_matches('.'));
        }
        let is_fatal = matches!(raw(b'V'), Some(b"FATAL" | b"PANIC"));
        // A trigger may raise any code, and a policy's refusal of a row has that of a missing right.
        let blame = match (blame(&code), raw(b'R')) {
            (Blame::Lasting, Some(b"exec_stmt_raise" | b"ExecWithCheckOptions")) => Blame::Row,
            (blame, _) => blame,
        };
        (Self { blame, code, message, detail: text(b'D'), context: text(b'W') }, is_fatal)
    }
}

fn blame(code: &str) -> Blame {
    match (&code[..2], code) {
        // The database was dropped.
        (_, "57P04") => Blame::Lasting,
        // A standby that may yet be promoted, time-outs of a session, and something that another session holds.
        (_, "25006" | "25P03" | "25P04" | "55006" | "55P03") => Blame::Passing,
        ("08" | "40" | "53" | "57" | "58", _) => Blame::Passing,
        // Bad data, constraints, a value too large for an index, a view's check, and what functions and triggers raise.
        ("09" | "21" | "22" | "23" | "27" | "2F" | "38" | "44" | "54" | "P0", _) => Blame::Row,
        _ => Blame::Lasting,
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)?;
        self.detail.iter().try_for_each(|detail| write!(formatter, ": {}", detail.trim_end_matches('.')))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error.blame {
            Blame::Passing => Fault::passing(error.to_string()),
            Blame::Lasting | Blame::Row => Fault::lasting(error.to_string()),
        }
    }
}
