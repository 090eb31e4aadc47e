//! The commands, and what they share.

mod bench;
mod control;
mod job;
mod project;
mod replay;
mod run;
mod schema;
mod state;
mod status;
mod swap;
mod test;
mod watch;

use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;
use wasmill_api::Fault;
use wasmill_runtime::{Error, ErrorKind, Job, JobFile};

use crate::terminal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make an operator project, with a job and a test
    New(project::New),
    /// Compile an operator project to a component
    Build(project::Build),
    /// Check a built module against the rows in test files
    Test(test::Args),
    /// Print a `columns` table for a data file
    Schema(schema::Args),
    /// Validate a job without running it
    Check(job::Check),
    /// Show a job's logical, chained and physical graphs
    Plan(job::Plan),
    /// Run a job, resuming from its latest checkpoint
    Run(run::Args),
    /// Measure a job, leaving its state and output alone
    Bench(bench::Args),
    /// Show how a running job is doing, and the swaps made
    Status(control::Target),
    /// Replace a step's module or config in a running job
    Swap(swap::Args),
    /// Return a step of a running job to its previous module and config
    Rollback(swap::Rollback),
    /// Change a step's parallelism in a running job
    Rescale(control::Rescale),
    /// Stop a running job at a checkpoint, or drain it
    Stop(control::Stop),
    /// Copy a job's state into a folder of its own, whether it is running or not
    Savepoint(control::Savepoint),
    /// Look inside a job's latest checkpoint, or a savepoint
    #[command(subcommand)]
    State(state::Command),
    /// Run a saved failed call again, offline
    Replay(replay::Args),
    /// Print the JSON Schema of a job file, for an editor
    JobSchema,
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: Shell,
    },
}

impl Command {
    pub fn execute(self) -> Done {
        match self {
            Self::New(args) => project::new(args),
            Self::Build(args) => project::build(args),
            Self::Test(args) => test::execute(args),
            Self::Schema(args) => schema::execute(args),
            Self::Check(args) => job::check(args),
            Self::Plan(args) => job::plan(args),
            Self::Run(args) => run::execute(args),
            Self::Bench(args) => bench::execute(args),
            Self::Status(args) => status::execute(args),
            Self::Swap(args) => swap::execute(args),
            Self::Rollback(args) => swap::rollback(args),
            Self::Rescale(args) => control::rescale(args),
            Self::Stop(args) => control::stop(args),
            Self::Savepoint(args) => control::savepoint(args),
            Self::State(args) => state::execute(args),
            Self::Replay(args) => replay::execute(args),
            Self::JobSchema => job::job_schema(),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::Arguments::command(), "wasmill", &mut script);
                terminal::stdout(&String::from_utf8_lossy(&script))
            }
        }
    }
}

type Done = anyhow::Result<()>;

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
