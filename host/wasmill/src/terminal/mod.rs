//! Everything that the binary prints. All text is escaped here, and no closed stream causes a panic.

mod log;
mod progress;

use std::io::{self, Write};

use anyhow::{Context, Result};
use serde::Serialize;
use wasmill_api::{printable, printable_json};
pub use wasmill_toolkit::wording::{count, counted, size, table, time};

pub use log::{LogFormat, is_quiet, start_logging};
pub use progress::Progress;

/// Prints data on standard output, as it is but for escapes. A reader that has left is no error.
pub fn stdout(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(printable(text).as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Prints a line on standard error, clear of any progress bar.
pub fn stderr(text: &str) {
    let line = format!("{}\n", printable(text));
    // There is nowhere left to report a failure.
    progress::suspend(|| drop(io::stderr().write_all(line.as_bytes())));
}

/// Tells the user something on standard error, unless `--quiet` was given.
pub fn say(text: &str) {
    match log::is_json() {
        _ if is_quiet() => {}
        true => log::print("info", text, Default::default()),
        false => stderr(text),
    }
}

/// Prints why a command has failed.
pub fn error(text: &str) {
    log::print("error", text, Default::default());
}

/// A report as one line of JSON, without its line end, in which [`printable`] finds nothing to escape.
pub fn json(report: &impl Serialize) -> Result<String> {
    Ok(printable_json(&serde_json::to_string(report)?))
}

/// Prints a report on standard output, as JSON or in words.
pub fn print<T: Serialize>(as_json: bool, answer: &T, describe: impl FnOnce(&T) -> String) -> Result<()> {
    if as_json { report(answer) } else { stdout(&describe(answer)) }
}

/// Prints a report on standard output, as one line of JSON.
pub fn report(report: &impl Serialize) -> Result<()> {
    stdout(&(json(report)? + "\n"))
}
