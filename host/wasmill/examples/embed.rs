//! Runs a job inside another program, for ten seconds at most: `cargo run --example embed -- JOB`.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, thread};

use wasmill::{JobFile, RunOptions, Summary};

/// Resumes the job, and stops it at a checkpoint unless it ends within `limit`.
pub fn run_for(job: &Path, limit: Duration) -> Result<Summary, wasmill::Error> {
    let run = JobFile::read(job)?.set("checkpoints.interval=1s").prepare(RunOptions::default())?;
    let handle = run.handle();
    // Returning drops the sender, which ends the other thread's wait.
    let (_running, ended) = mpsc::channel::<()>();
    thread::spawn(move || {
        if ended.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
            handle.stop();
        }
    });
    run.complete()
}

fn main() -> anyhow::Result<()> {
    let job = env::args_os().nth(1).ok_or_else(|| anyhow::anyhow!("name a job file"))?;
    let summary = run_for(Path::new(&job), Duration::from_secs(10))?;
    for step in &summary.steps {
        eprintln!("{}: {} rows in, {} errors", step.name, step.rows_in, step.errors);
    }
    Ok(())
}
