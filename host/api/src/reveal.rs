//! The one place where a reference to a secret becomes its value.

use std::env::{self, VarError};
use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::{Fault, Text, display_size};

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
