//! `wasmill savepoint`.

use std::path::{self, Path, PathBuf};

use serde_json::json;
use wasmill_checkpoint::savepoint;
use wasmill_control::Controlled;
use wasmill_runtime::StateFolder;
use wasmill_toolkit::refuse;

use super::Done;
use super::control::Target;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// A new or empty folder for the savepoint, or a URL such as s3://bucket/prefix
    dir: PathBuf,
}

pub fn execute(Args { target, dir }: Args) -> Done {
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

fn copy_latest(target: &Target, dir: &Path) -> anyhow::Result<u64> {
    let state = target.job.file()?.state_folder(target.state_dir.as_deref())?;
    Ok(savepoint(&*state.checkpoints()?, state.new_savepoint(dir)?)?)
}
