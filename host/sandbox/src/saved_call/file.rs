//! A saved call's file: a line that gives the format's version, the record as a line of JSON, then the module.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use wasmill_api::display_size;

use super::record::Record;

const HEADING: &str = "wasmill failed call ";
const VERSION: &str = "1";
pub const MAX_FILE_BYTES: usize = 64 << 20;
pub const MAX_RECORD_BYTES: usize = 8 << 20;

/// What goes before a module of `module_bytes`. An error is a clause about the call, here and below.
pub fn head(record: &Record, module_bytes: usize) -> Result<String, String> {
    let json = serde_json::to_string(record).map_err(|error| error.to_string())?;
    let head = format!("{HEADING}{VERSION}\n{json}\n");
    if json.len() > MAX_RECORD_BYTES {
        return Err(record_too_large());
    }
    if head.len() + module_bytes > MAX_FILE_BYTES {
        return Err(file_too_large());
    }
    Ok(head)
}

pub fn record_too_large() -> String {
    format!("its rows and state pass the limit of {}", display_size(MAX_RECORD_BYTES as u64))
}

fn file_too_large() -> String {
    format!("with its module it passes the limit of {}", display_size(MAX_FILE_BYTES as u64))
}

/// The contents of a file that is not too large to be a saved call.
pub fn read(path: &Path) -> Result<Vec<u8>, String> {
    // Opening a pipe would wait for ever, so look first.
    let metadata = fs::metadata(path).map_err(|error| error.to_string())?;
    if !metadata.is_file() {
        return Err("it is not a file; name one of the files in `failed-calls`".into());
    }
    if metadata.len() > MAX_FILE_BYTES as u64 {
        return Err(file_too_large());
    }
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES as u64).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|error| error.to_string())
}

/// The record, whose parts may not agree, and the module, which is not checked.
pub fn parse(bytes: &[u8]) -> Result<(Record, &[u8]), String> {
    let Some(rest) = bytes.strip_prefix(HEADING.as_bytes()) else {
        return Err("it is not a saved call; a job keeps those in `failed-calls`, in its state folder".into());
    };
    let mut lines = rest.splitn(3, |&byte| byte == b'\n');
    if lines.next() != Some(VERSION.as_bytes()) {
        return Err(format!(
            "it is not in version {VERSION} of the format; use the wasmill that saved it, and copy it as a binary file"
        ));
    }
    let (Some(json), Some(module)) = (lines.next(), lines.next()) else { return Err("it is cut short".into()) };
    if json.len() > MAX_RECORD_BYTES {
        return Err(record_too_large());
    }
    let damaged = |error: serde_json::Error| format!("it is damaged: {:.200}", error.to_string());
    Ok((serde_json::from_slice(json).map_err(damaged)?, module))
}
