//! References to secrets, and the one place where one becomes its value.

use std::env::{self, VarError};
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Fault, display_size};

/// Gives what a [`Text`] stands for.
pub type Reveal<'a> = &'a dyn Fn(&Text) -> Result<String, Fault>;

/// A string of the job file, or a reference to a secret that stands for one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Text {
    /// The string itself.
    Plain(String),
    /// The value of an environment variable.
    Secret {
        /// The variable's name.
        secret: String,
    },
    /// The contents of a file, less a final newline.
    SecretFile {
        /// The file's path, relative to the job file's folder.
        #[serde(rename = "secret-file")]
        secret_file: String,
    },
}

impl Text {
    /// The name of the variable or file, if it is a secret.
    pub fn secret(&self) -> Option<&str> {
        match self {
            Self::Plain(_) => None,
            Self::Secret { secret: name } | Self::SecretFile { secret_file: name } => Some(name),
        }
    }

    /// What messages and checkpoints say in its place, if it is a secret.
    pub fn stand_in(&self) -> Option<String> {
        self.secret().map(|name| format!("<secret {name}>"))
    }

    /// The string, or else its stand-in.
    pub fn shown(&self) -> String {
        if let Self::Plain(text) = self { text.clone() } else { self.stand_in().unwrap_or_default() }
    }

    /// As a plan shows it.
    pub fn label(&self) -> String {
        match self {
            Self::Plain(text) => text.clone(),
            Self::Secret { secret } => format!("(secret {secret})"),
            Self::SecretFile { secret_file } => format!("(secret file {secret_file})"),
        }
    }

    /// A copy of `config` with each reference to a secret replaced by what `reveal` gives for it.
    pub fn resolve_in<E>(
        config: &serde_json::Value,
        reveal: &impl Fn(&Text) -> Result<String, E>,
    ) -> Result<serde_json::Value, E> {
        use serde_json::Value;
        Ok(match config {
            Value::Array(items) => items.iter().map(|item| Self::resolve_in(item, reveal)).collect::<Result<_, E>>()?,
            Value::Object(entries) => match Text::deserialize(config) {
                Ok(reference) if entries.len() == 1 => Value::String(reveal(&reference)?),
                _ => entries
                    .iter()
                    .map(|(key, value)| Ok((key.clone(), Self::resolve_in(value, reveal)?)))
                    .collect::<Result<_, E>>()?,
            },
            other => other.clone(),
        })
    }
}

const MAX_SECRET_BYTES: u64 = 1 << 20;

/// What `text` stands for. `folder` is the job file's. No error holds any of the value.
pub fn reveal(folder: &Path, text: &Text) -> Result<String, Fault> {
    match text {
        Text::Plain(text) => Ok(text.clone()),
        Text::Secret { secret } => env::var(secret).map_err(|error| match error {
            VarError::NotPresent => Fault::refused(format!("the secret {secret:?} is not set; export that variable")),
            VarError::NotUnicode(_) => Fault::refused(format!("the secret {secret:?} is not UTF-8 text")),
        }),
        Text::SecretFile { secret_file } => {
            let path = folder.join(secret_file);
            let text = read_text(&path, MAX_SECRET_BYTES)
                .map_err(|problem| Fault::refused(format!("cannot read the secret file {path:?}: {problem}")))?;
            Ok(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text).to_owned())
        }
    }
}

/// A whole file of text. An error quotes none of it.
pub fn read_text(path: &Path, limit_bytes: u64) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(limit_bytes + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? as u64 > limit_bytes {
        return Err(format!("it is larger than the limit of {}", display_size(limit_bytes)));
    }
    String::from_utf8(bytes).map_err(|_| "it is not UTF-8 text; save it as UTF-8".to_owned())
}
