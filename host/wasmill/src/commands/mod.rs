//! One file for each command, and what they share.

mod bench;
mod build;
mod cargo;
mod check;
mod new;
mod plan;
mod run;
mod schema;
mod watch;

use std::path::PathBuf;

use wasmill::{Error, ErrorKind, Job, JobFile};
use wasmill_engine::fault::Fault;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make an operator project, with a job and a test
    New(new::Args),
    /// Compile an operator project to a component
    Build(build::Args),
    /// Print a `columns` table for a data file
    Schema(schema::Args),
    /// Validate a job without running it
    Check(check::Args),
    /// Show a job's logical, chained and physical graphs
    Plan(plan::Args),
    /// Run a job, resuming from its latest checkpoint
    Run(run::Args),
    /// Measure a job, leaving its state and output alone
    Bench(bench::Args),
}

impl Command {
    pub fn execute(self) -> Done {
        match self {
            Self::New(args) => new::execute(args),
            Self::Build(args) => build::execute(args),
            Self::Schema(args) => schema::execute(args),
            Self::Check(args) => check::execute(args),
            Self::Plan(args) => plan::execute(args),
            Self::Run(args) => run::execute(args),
            Self::Bench(args) => bench::execute(args),
        }
    }
}

type Done = anyhow::Result<()>;

/// An error with exit status 2.
fn refuse(message: impl Into<String>) -> anyhow::Error {
    Fault::refused(message).into()
}

/// An [`Error`] or a [`Fault`] has its own kind, and anything else is a failure.
pub fn kind_of(error: &anyhow::Error) -> ErrorKind {
    let of_fault = || error.downcast_ref::<Fault>().map(|fault| Error::from(fault.clone()).kind());
    error.downcast_ref::<Error>().map(Error::kind).or_else(of_fault).unwrap_or(ErrorKind::Failed)
}

/// The arguments that name a job. `self.file()?.state_folder(..)` finds its state.
#[derive(clap::Args)]
struct JobArgs {
    /// The job file
    job: PathBuf,
    /// Set a key of the job file, to a TOML value or else a string
    #[arg(long = "set", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
}

impl JobArgs {
    fn file(&self) -> Result<JobFile, Error> {
        Ok(self.overrides.iter().fold(JobFile::read(&self.job)?, JobFile::set))
    }

    /// Plans the job, and prints its warnings.
    fn load(&self) -> Result<Job, Error> {
        let job = self.file()?.load()?;
        job.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(job)
    }
}
