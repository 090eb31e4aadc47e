//! `wasmill test`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::Serialize;
use wasmill_toolkit::operator_test::{self, Mismatch};
use wasmill_toolkit::refuse;

use super::Done;
use crate::terminal::{self, counted};

const SUFFIX: &str = ".test.toml";

#[derive(clap::Args)]
pub struct Args {
    /// Test files, or folders that stand for the NAME.test.toml in them
    #[arg(value_name = "FILE|DIR", default_value = ".")]
    paths: Vec<PathBuf>,
    /// Print a line of JSON for each test
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    file: String,
    passed: bool,
    #[serde(flatten)]
    mismatch: Option<Mismatch>,
}

pub fn execute(Args { paths, json }: Args) -> Done {
    let files = paths.iter().map(|path| files_at(path)).collect::<Result<Vec<_>>>()?.concat();
    let mut failures = 0;
    for file in &files {
        let mismatch = operator_test::run(file)?;
        let report = Report { file: file.display().to_string(), passed: mismatch.is_none(), mismatch };
        failures += u64::from(!report.passed);
        terminal::print(json, &report, describe)?;
    }
    let all = counted(files.len() as u64, "test");
    if failures > 0 {
        bail!("{failures} of {all} failed");
    }
    terminal::say(&format!("{all} passed"));
    Ok(())
}

fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = fs::read_dir(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries = entries.map_err(|error| refuse(format!("cannot list {path:?}: {error}")))?;
    let mut files: Vec<_> = entries.iter().map(fs::DirEntry::path).collect();
    files.retain(|file| file.to_string_lossy().ends_with(SUFFIX));
    files.sort();
    if files.is_empty() {
        return Err(refuse(format!("{path:?} has no file named NAME{SUFFIX}; `wasmill new DIR` writes an example")));
    }
    Ok(files)
}

fn describe(Report { file, mismatch, .. }: &Report) -> String {
    let Some(Mismatch { line, only_with_fresh_instances, problems, logs }) = mismatch else {
        return format!("ok      {file}\n");
    };
    let fresh = "It fails only when each turn has a fresh instance: keep what must last in state, not in the guest.";
    let notes = problems.iter().cloned().chain(only_with_fresh_instances.then(|| fresh.into()));
    let notes = notes.chain(logs.iter().map(|line| format!("log: {line}")));
    let notes: String = notes.map(|note| format!("  {}\n", note.replace('\n', "\n    "))).collect();
    format!("FAILED  {file}:{line}\n{notes}")
}
