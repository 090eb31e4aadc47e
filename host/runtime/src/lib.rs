//! A job file, its plan, and its run. The crate `wasmill` shows the stable part of this.

mod backend;
mod closed_pipe;
mod cluster;
mod connectors;
mod controls;
mod embedded;
mod error;
mod job;
mod job_file;
mod observe;
mod run;
mod running;
mod savepoints;
mod state_folder;
mod storage;
mod summary;
mod swaps;

pub use wasmill_api::EarlierOutput;
pub use wasmill_engine::run::Outcome;

pub use self::connectors::{connectors, local_storage};
pub use self::embedded::{BatchSender, BoxError, Sink, Source, channel};
pub use self::error::{Error, ErrorKind};
pub use self::job::Job;
pub use self::job_file::JobFile;
pub use self::run::{Handle, Run, RunOptions, Serving, Start};
pub use self::state_folder::{StateFolder, StateLock};
pub use self::summary::{CheckpointSummary, StepSummary, Summary};
