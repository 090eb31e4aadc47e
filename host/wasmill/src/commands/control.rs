//! How commands find the running job, and `wasmill stop`, `rescale` and `savepoint`.

use std::env;
use std::path::{self, Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use wasmill_control::{Client, Controlled, Endpoint, Rescaled, Stopped, Token};
use wasmill_runtime::{Error, StateFolder};
use wasmill_toolkit::refuse;

use super::{Done, JobArgs};
use crate::terminal::{self, counted};

const TOKEN_VARIABLE: &str = "WASMILL_TOKEN";

/// The arguments that name a running job.
#[derive(clap::Args)]
pub struct Target {
    #[command(flatten)]
    pub(super) job: JobArgs,
    /// The state folder [default: .wasmill/NAME beside the job file]
    #[arg(long, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
    /// The job's control API, as http://HOST:PORT. The token comes from --token-file or WASMILL_TOKEN
    #[arg(long, conflicts_with = "state_dir")]
    url: Option<String>,
    /// A file that holds the token, or a copy of the job's control.json
    #[arg(long, value_name = "FILE", requires = "url")]
    token_file: Option<PathBuf>,
    /// Print the answer as JSON
    #[arg(long)]
    pub json: bool,
}

impl Target {
    /// The job, which must be running.
    pub fn client(&self) -> Result<Client> {
        match self.running()? {
            Some(client) => Ok(client),
            None => Err(refuse(format!(
                "the job is not running with the state folder {:?}; start it with `wasmill run`, or give the \
                 --state-dir or --set that it runs with",
                self.folder()?
            ))),
        }
    }

    /// The job, if it is running.
    pub fn running(&self) -> Result<Option<Client>> {
        let endpoint = match &self.url {
            Some(url) => Some(Endpoint { url: url.clone(), token: self.token()? }),
            None => Endpoint::find(&self.folder()?)?,
        };
        Ok(endpoint.map(Client::new).transpose()?)
    }

    /// Prints an answer on standard output, as JSON or in words.
    pub fn print<T: Serialize>(&self, answer: &T, describe: impl FnOnce(&T) -> String) -> Done {
        terminal::print(self.json, answer, |answer| describe(answer) + "\n")
    }

    /// With `--state-dir` the job file is not read, so a job whose file is broken can still be stopped.
    fn folder(&self) -> Result<PathBuf, Error> {
        self.state_dir.clone().map_or_else(|| self.job.file()?.default_state_folder(), Ok)
    }

    /// Never the state folder's: only the user can say that a URL may be trusted with it.
    fn token(&self) -> Result<Token> {
        match (&self.token_file, env::var_os(TOKEN_VARIABLE)) {
            (Some(path), _) => {
                Token::read(path).map_err(|problem| refuse(format!("cannot use the token file {path:?}: {problem}")))
            }
            (None, Some(text)) => Token::parse(&text.to_string_lossy())
                .map_err(|problem| refuse(format!("cannot use {TOKEN_VARIABLE}: {problem}"))),
            (None, None) => Err(refuse(format!(
                "--url needs the job's token, which is in control.json in its state folder; set {TOKEN_VARIABLE} \
                 or give --token-file"
            ))),
        }
    }
}

#[derive(clap::Args)]
pub struct Stop {
    #[command(flatten)]
    target: Target,
    /// End the input here, fire all windows and timers, and finish for good
    #[arg(long)]
    drain: bool,
}

pub fn stop(Stop { target, drain }: Stop) -> Done {
    target.print(&target.client()?.stop(drain)?, |Stopped { job, checkpoint, finished }| {
        let at = checkpoint.map_or(String::new(), |number| format!(" at checkpoint {number}"));
        if *finished {
            format!("The job `{job}` finished{at}.")
        } else {
            format!("The job `{job}` stopped{at}. Run it again to resume.")
        }
    })
}

#[derive(clap::Args)]
pub struct Rescale {
    #[command(flatten)]
    target: Target,
    /// Any step
    step: String,
    /// Its new parallelism
    #[arg(value_name = "N")]
    parallelism: usize,
}

pub fn rescale(Rescale { target, step, parallelism }: Rescale) -> Done {
    let rescaled = target.client()?.rescale(&step, parallelism)?;
    rescaled.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    target.print(&rescaled, |Rescaled { step, from, to, checkpoint, pause_seconds, .. }| {
        let (to, pause) = (counted(*to as u64, "subtask"), terminal::time(*pause_seconds));
        format!("Rescaled `{step}` from {from} to {to} at checkpoint {checkpoint}, with a pause of {pause}.")
    })
}

#[derive(clap::Args)]
pub struct Savepoint {
    #[command(flatten)]
    target: Target,
    /// A new or empty folder for the savepoint, or a URL such as s3://bucket/prefix
    dir: PathBuf,
}

pub fn savepoint(Savepoint { target, dir }: Savepoint) -> Done {
    let checkpoint = match target.running()? {
        Some(job) if StateFolder::url_in(&dir).is_some() => job.savepoint(&dir)?.checkpoint,
        Some(job) => {
            let folder = path::absolute(&dir).map_err(|error| refuse(format!("cannot use {dir:?}: {error}")))?;
            job.savepoint(&folder)?.checkpoint
        }
        None => copy_latest(&target, &dir)?,
    };
    if target.json {
        return terminal::report(&json!({ "checkpoint": checkpoint, "savepoint": dir.to_string_lossy() }));
    }
    terminal::say(&format!(
        "Checkpoint {checkpoint} is saved in {dir:?}. Start from it with `wasmill run JOB --from DIR`."
    ));
    Ok(())
}

fn copy_latest(target: &Target, dir: &Path) -> Result<u64> {
    let state = target.job.file()?.state_folder(target.state_dir.as_deref())?;
    Ok(wasmill_checkpoint::savepoint(&*state.checkpoints()?, state.new_savepoint(dir)?)?)
}
