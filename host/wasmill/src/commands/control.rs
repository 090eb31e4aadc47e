//! How commands find the running job.

use std::env;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use wasmill_control::{Client, Endpoint, Token};
use wasmill_runtime::Error;
use wasmill_toolkit::refuse;

use super::{Done, JobArgs};
use crate::terminal;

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
        if self.json { terminal::report(answer) } else { terminal::stdout(&(describe(answer) + "\n")) }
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

/// Enough of a hash to tell modules apart.
pub fn short(sha256: &str) -> String {
    sha256.chars().take(12).collect()
}
