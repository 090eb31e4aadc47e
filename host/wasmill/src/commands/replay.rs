//! `wasmill replay`.

use std::path::PathBuf;

use anyhow::bail;
use serde_json::{Map, Value};
use wasmill_sandbox::saved_call::{Listing, Replay, ReplayOptions, Report};

use super::Done;
use crate::terminal::{self, count};

const MOST_LISTED_AS_TEXT: usize = 20;
const MOST_LISTED_AS_JSON: usize = 10_000;
const LINE_CHARS: usize = 1000;

#[derive(clap::Args)]
pub struct Args {
    /// A file from `failed-calls` in a job's state folder
    file: PathBuf,
    /// Run this module in place of the one that failed
    #[arg(long, value_name = "FIXED")]
    module: Option<PathBuf>,
    /// Give it this config in place of the saved one
    #[arg(long, value_name = "JSON", value_parser = config)]
    config: Option<Map<String, Value>>,
    /// Let the guest read a folder of this machine under PATH
    #[arg(long = "folder", value_name = "PATH=DIR", value_parser = folder)]
    folders: Vec<(String, PathBuf)>,
    /// Give the guest the secret that the job calls NAME, from a variable [default VARIABLE: NAME]
    #[arg(long = "secret", value_name = "NAME[=VARIABLE]")]
    secrets: Vec<String>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

fn config(text: &str) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(text)
}

fn folder(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (guest, host) =
        text.split_once('=').ok_or("write the guest's path, `=` and a folder, as in /geo=data/geoip")?;
    Ok((guest.into(), host.into()))
}

pub fn execute(Args { file, module, config, folders, secrets, json }: Args) -> Done {
    let secrets = secrets.iter().map(|text| text.rsplit_once('=').unwrap_or((text, text)));
    let report = Replay::read(&file)?.run(&ReplayOptions {
        module,
        config: config.map(Value::Object),
        folders: folders.into_iter().collect(),
        secrets: secrets.map(|(name, variable)| (name.into(), variable.into())).collect(),
        most_listed: if json { MOST_LISTED_AS_JSON } else { MOST_LISTED_AS_TEXT },
    })?;
    terminal::print(json, &report, describe)?;
    if let Some(failure) = report.failure {
        bail!("the call still fails ({}); to try a fix, name its module with --module", failure.kind);
    }
    Ok(())
}

fn describe(report: &Report) -> String {
    let Report { job, step, module, function, config, saved_failure, .. } = report;
    let mut lines = vec![format!("A call of `{function}` in step `{step}` of the job `{job}`, saved from {module:?}")];
    let facts = [
        ("input", report.input.clone()),
        ("config", Some(config.to_string())),
        ("key", report.key.as_ref().map(ToString::to_string)),
        ("watermark", report.watermark.clone()),
        ("wall clock", report.now.clone()),
    ];
    lines.extend(facts.into_iter().filter_map(|(name, fact)| Some(indented(&format!("{name}: {}", fact?)))));
    lines.extend(list("Rows, of which the last failed", &report.rows));
    lines.extend(list("State before the first row", &report.state));
    let cause = saved_failure.message.lines().next().unwrap_or_default();
    lines.push(format!("In the job it failed ({}): {cause}", saved_failure.kind));
    match &report.failure {
        Some(failure) => lines.push(format!("Now it fails ({}): {}", failure.kind, failure.message.trim_end())),
        None => {
            lines.push("Now it succeeds.".into());
            lines.extend(list("Output", &report.output));
            lines.extend(list("Writes", &report.writes));
        }
    }
    lines.join("\n") + "\n"
}

fn list(heading: &str, listing: &Listing) -> Vec<String> {
    let heading = match (listing.items.len(), listing.count) {
        (_, 0) => format!("{heading}: none"),
        (listed, all) if listed < all => format!("{heading} ({listed} of {}; --json lists more):", count(all as u64)),
        _ => format!("{heading}:"),
    };
    [heading].into_iter().chain(listing.items.iter().map(|item| indented(item.get()))).collect()
}

fn indented(line: &str) -> String {
    let cut = if line.chars().nth(LINE_CHARS).is_some() { "…" } else { "" };
    format!("  {line:.LINE_CHARS$}{cut}")
}
