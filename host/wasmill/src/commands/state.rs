//! `wasmill state ls` and `wasmill state dump`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::value::RawValue;
use wasmill_api::{Fault, Storage, Text};
use wasmill_checkpoint::{self, DumpOptions, StepSummary, Summary};
use wasmill_connectors::ObjectStores;
use wasmill_runtime::StateFolder;

use super::{Done, JobArgs};
use crate::terminal::{self, count, counted, size};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List what each step holds. JOB may also be a savepoint's folder or URL
    Ls {
        #[command(flatten)]
        place: Place,
        /// Print it as JSON, with every split
        #[arg(long)]
        json: bool,
    },
    /// Print every entry as a line of JSON. JOB may also be a savepoint's folder or URL
    Dump {
        #[command(flatten)]
        place: Place,
        /// Only this step's entries
        #[arg(long)]
        step: Option<String>,
        /// Print them even if the job is `sensitive`
        #[arg(long)]
        show_sensitive: bool,
    },
}

#[derive(clap::Args)]
pub struct Place {
    #[command(flatten)]
    job: JobArgs,
    /// The state folder [default: .wasmill/NAME beside the job file]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

impl Place {
    fn storage(&self) -> anyhow::Result<Arc<dyn Storage>> {
        if let Some(url) = StateFolder::url_in(&self.job.job) {
            return Ok(ObjectStores::default().storage(url, &Text::Plain(url.into()))?);
        }
        if self.job.job.is_dir() {
            return Ok(wasmill_runtime::local_storage(&self.job.job)?);
        }
        Ok(self.job.file()?.state_folder(self.state_dir.as_deref())?.checkpoints()?)
    }
}

pub fn execute(command: Command) -> Done {
    match command {
        Command::Ls { place, json } => {
            terminal::print(json, &wasmill_checkpoint::summarize(&*place.storage()?)?, describe)
        }
        Command::Dump { place, step, show_sensitive } => {
            dump(&*place.storage()?, DumpOptions { step: step.as_deref(), show_sensitive })
        }
    }
}

fn dump(storage: &dyn Storage, options: DumpOptions<'_>) -> Done {
    let mut out = BufWriter::new(io::stdout().lock());
    let mut reader_has_left = false;
    let mut failed = |error: io::Error| {
        reader_has_left = error.kind() == io::ErrorKind::BrokenPipe;
        Fault::io("cannot write to standard output", &error)
    };
    let dumped =
        wasmill_checkpoint::dump(storage, options, &mut |line| write_line(&mut out, line).map_err(&mut failed));
    match dumped.and_then(|()| out.flush().map_err(failed)) {
        Err(fault) if !reader_has_left => Err(fault.into()),
        _ => Ok(()),
    }
}

/// Keys are users' text. Most lines need no escapes, and there may be millions.
fn write_line(out: &mut impl Write, line: &str) -> io::Result<()> {
    if line.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return writeln!(out, "{line}");
    }
    let object: &RawValue = serde_json::from_str(line)?;
    writeln!(out, "{}", terminal::json(&object).map_err(io::Error::other)?)
}

fn describe(summary: &Summary) -> String {
    let Summary { job, checkpoint, taken_at, max_parallelism, .. } = summary;
    let ending = if summary.finished { ", at the end of its input" } else { "" };
    let mut rows = vec![["step", "", "state", "versions", "entries", "size", "stored"].map(String::from).to_vec()];
    rows.extend(summary.steps.iter().flat_map(step_rows));
    format!(
        "Checkpoint {checkpoint} of the job `{job}`, taken at {taken_at}{ending}.\n{}\n  {} in data files, {}\n",
        terminal::table(&rows, 4),
        size(summary.stored_bytes),
        counted(*max_parallelism as u64, "key group"),
    )
}

fn step_rows(step: &StepSummary) -> Vec<Vec<String>> {
    let stores = step.stores.iter().map(|store| {
        let versions: Vec<String> = store.versions.keys().map(u32::to_string).collect();
        vec![store.name.clone(), versions.join(", "), count(store.entries), size(store.bytes), size(store.stored_bytes)]
    });
    let finished = step.splits.iter().filter(|split| split.status == "finished").count() as u64;
    let facts = [
        (!step.splits.is_empty())
            .then(|| format!("{}, {} read", counted(step.splits.len() as u64, "split"), count(finished))),
        step.watermark.as_ref().filter(|_| !step.stores.is_empty()).map(|time| format!("watermark {time}")),
        (step.in_flight_bytes > 0).then(|| format!("{} of rows in flight", size(step.in_flight_bytes))),
        (step.pending_output > 0).then(|| format!("{} to commit", counted(step.pending_output as u64, "file"))),
    ];
    let mut rows: Vec<Vec<String>> = stores.chain(facts.into_iter().flatten().map(|fact| vec![fact])).collect();
    rows.resize(rows.len().max(1), Vec::new());
    let mut heading = [step.name.clone(), step.kind.clone()];
    rows.into_iter().map(|cells| std::mem::take(&mut heading).into_iter().chain(cells).collect()).collect()
}
