//! The turns of a comparison. Each is a process, so that none inherits another's heap or its peak.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use serde::Deserialize;
use serde_json::Value;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use wasmill_api::display_duration;

use super::Bench;

/// A turn's [`super::Report`].
#[derive(Deserialize)]
pub struct Sample(Value);

impl Sample {
    /// The report's figure of this name, or the time a row of this step's guest.
    pub fn figure(&self, key: &str, step: &str) -> Option<f64> {
        if key != "guest_seconds_per_row" {
            return self.0[key].as_f64();
        }
        let step = self.0["steps"].as_array()?.iter().find(|other| other["name"] == step)?;
        Some(step["phase_seconds"]["guest"].as_f64()? / step["rows_in"].as_f64()?)
    }
}

pub struct Sampler {
    program: PathBuf,
    arguments: Vec<String>,
    job: PathBuf,
    signalled: Arc<Mutex<Signalled>>,
}

/// Shared with the thread that passes signals on.
#[derive(Default)]
struct Signalled {
    is_interrupted: bool,
    /// Taken out before the process is reaped, so that its number cannot be another's.
    running: Option<Pid>,
}

impl Sampler {
    /// From now on a signal ends the turn that is running, and no more begin.
    pub fn new(bench: &Bench, duration: Duration) -> Result<Self> {
        let times = [("warm-up", bench.warm_up), ("duration", duration)];
        let times = times.map(|(flag, time)| format!("--{flag}={}", display_duration(time)));
        let overrides = bench.overrides.iter().map(|assignment| format!("--set={assignment}"));
        let quiet = (!tracing::enabled!(tracing::Level::INFO)).then_some("--quiet");
        let verbose = tracing::enabled!(tracing::Level::DEBUG).then_some("--verbose");
        let fixed = ["bench", "--json"].into_iter().chain(quiet).chain(verbose).map(String::from);
        Ok(Self {
            program: env::current_exe().context("cannot find this program's file")?,
            arguments: fixed.chain(times).chain(overrides).collect(),
            job: bench.job.clone(),
            signalled: pass_signals_on().context("cannot listen for signals")?,
        })
    }

    /// Measures the job with these further overrides. There is no turn after a signal.
    pub fn take(&self, overrides: &[String]) -> Result<Option<Sample>> {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).args(overrides.iter().flat_map(|assignment| ["--set", assignment]));
        // In a group of its own it hears a Ctrl-C only from here. Twice would make it exit without cleaning up.
        command.arg("--").arg(&self.job).stdout(Stdio::piped()).process_group(0);

        let mut signalled = self.signalled.lock();
        if signalled.is_interrupted {
            return Ok(None);
        }
        let mut process = command.spawn().with_context(|| format!("cannot start {:?}", self.program))?;
        signalled.running = Some(Pid::from_child(&process));
        drop(signalled);

        let mut report = Vec::new();
        let read = process.stdout.take().map(|mut stdout| stdout.read_to_end(&mut report)).transpose();
        self.signalled.lock().running = None;
        let status = process.wait()?;
        if self.signalled.lock().is_interrupted {
            return Ok(None);
        }
        ensure!(status.success(), "its turn failed ({status})");
        read?;
        Ok(Some(serde_json::from_slice(&report).context("its turn gave no report")?))
    }
}

/// The thread lives as long as the process.
fn pass_signals_on() -> std::io::Result<Arc<Mutex<Signalled>>> {
    let (mut signals, signalled) = (Signals::new([SIGINT, SIGTERM])?, Arc::<Mutex<Signalled>>::default());
    let theirs = signalled.clone();
    thread::Builder::new().name("signals".into()).spawn(move || {
        for _ in signals.forever() {
            let mut signalled = theirs.lock();
            signalled.is_interrupted = true;
            if let Some(Err(error)) = signalled.running.map(|process| kill_process(process, Signal::TERM)) {
                tracing::warn!("cannot stop the turn: {error}");
            }
        }
    })?;
    Ok(signalled)
}
