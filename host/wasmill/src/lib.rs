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
//! Items that these pages hide serve the `wasmill` binary, and may change in any release.

mod backend;
mod closed_pipe;
mod connectors;
mod error;
mod job;
mod job_file;
mod live;
mod observe;
#[doc(hidden)]
pub mod operator_test;
mod run;
#[doc(hidden)]
pub mod saved_call;
mod secrets;
mod state_folder;
mod summary;

#[doc(hidden)]
pub use connectors::{connectors, local_storage};
pub use error::{Error, ErrorKind};
pub use job::Job;
pub use job_file::JobFile;
pub use run::{Handle, Run, RunOptions, Start};
#[doc(hidden)]
pub use state_folder::{StateFolder, StateLock};
pub use summary::{CheckpointSummary, StepSummary, Summary};
pub use wasmill_api::EarlierOutput;
pub use wasmill_engine::run::Outcome;
