//! Runs wasmill jobs inside another program.
//!
//! A [`JobFile`] loads as a [`Job`], which prepares a [`Run`], which gives a [`Summary`]. Logs go to `tracing`.
//!
//! ```
//! use wasmill::{JobFile, Outcome, RunOptions};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("bids.toml");
//! std::fs::write(&path, "source.bids.type = 'bids'\nsink.out = { input = 'bids', type = 'discard' }")?;
//!
//! let job = JobFile::read(&path)?.set("source.bids.events=1000").load()?;
//! let summary = job.prepare(RunOptions::default())?.complete()?;
//! assert_eq!((summary.outcome, summary.rows_read()), (Some(Outcome::Finished), 1000));
//!
//! // Without `events` the source never ends. Any thread may stop it through a handle.
//! let run = JobFile::read(&path)?.set("name=endless").load()?.prepare(RunOptions::default())?;
//! let handle = run.handle();
//! std::thread::spawn(move || handle.stop());
//! assert_eq!(run.complete()?.outcome, Some(Outcome::Stopped));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A program may add its own [`Source`] and [`Sink`], which give and take Arrow batches.
//!
//! Items that these pages hide serve the `wasmill` binary, and may change in any release.

pub use arrow_array;
pub use arrow_schema;
#[doc(inline)]
pub use wasmill_runtime::{
    BatchSender, BoxError, CheckpointSummary, EarlierOutput, Error, ErrorKind, Handle, Job, JobFile, Outcome, Run,
    RunOptions, Serving, Sink, Source, Start, StepSummary, Summary, channel,
};
