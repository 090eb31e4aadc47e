//! What a running job shows of itself: health, verdicts, metrics, logs and the dashboard.

mod dashboard;
mod editors;
mod health;
pub mod metrics;
mod verdicts;

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::{Folder, Process, build_probe, checkout};

/// A job that runs until this is dropped.
struct Watched {
    run: Process,
    job: Folder,
}

impl Watched {
    fn start(job: Folder, more: &str) -> Self {
        Self { run: job.start(&format!("run job.toml {more}")), job }
    }

    fn of(text: &str) -> Self {
        Self::start(Folder::with_job(text), "")
    }

    /// The first status that is as wanted.
    #[track_caller]
    fn status_when(&mut self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let (job, mut status) = (&self.job, Value::Null);
        self.run.wait_until(what, |_| {
            let printed = job.command("status job.toml --json").output().unwrap().stdout;
            let last = std::mem::replace(&mut status, serde_json::from_slice(&printed).unwrap_or_default());
            if last["verdict"]["cause"] != status["verdict"]["cause"] {
                println!("{}", status["verdict"]);
            }
            status.is_object() && holds(&status)
        });
        status
    }
}

/// Puts the guest of `tests/guests/probe`, which does what the column `do` says, in a job's step `probe`, with the
/// broadcast input that it needs.
fn add_probe(job: &Folder) {
    let more = "
        operator.probe.module = 'probe.wasm'
        operator.probe.inputs.rules = { from = 'rules', exchange = 'broadcast' }
        source.rules = { type = 'file', path = 'rules.csv', parallelism = 1, columns.do = 'string' }";
    job.write("job.toml", fs::read_to_string(job.path("job.toml")).unwrap() + more);
    job.write("rules.csv", "do\n");
    build_probe(job);
}

/// A script of `tests/web`.
fn web(job: &Folder, script: &str) -> Command {
    let mut command = job.program(checkout("scripts/web").to_str().unwrap());
    command.args(["run", script]);
    command
}
