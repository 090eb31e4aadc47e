//! `run --watch`: swaps a module when its file changes.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use wasmill_sandbox::ModuleFile;

use super::Swaps;
use super::apply::Change;
use super::replan::about_module;
use crate::Error;

/// A file has settled once two looks this far apart find it the same.
const LOOK_EVERY: Duration = Duration::from_millis(200);

/// Any write or replacement changes it. Absent for a file that is missing, as during a build.
type Stamp = Option<[i64; 4]>;

/// The file that the job named for one step when the run started.
struct Watched {
    step: String,
    name: String,
    path: PathBuf,
    seen: Stamp,
    handled: Stamp,
    /// Of the contents that were last dealt with, so that touching a file undoes no swap.
    sha256: Option<String>,
}

fn stamp(path: &Path) -> Stamp {
    fs::metadata(path).ok().map(|file| [file.ino() as i64, file.len() as i64, file.ctime(), file.ctime_nsec()])
}

impl Swaps {
    /// Returns once the run has ended.
    pub(crate) fn watch(&self) {
        let mut watched = match self.watched() {
            Ok(watched) => watched,
            Err(error) => return tracing::warn!("cannot watch the modules: {error}"),
        };
        if watched.is_empty() {
            return tracing::warn!("the job has no module to watch");
        }
        while !self.run.ends_within(LOOK_EVERY) {
            for file in &mut watched {
                let now = stamp(&file.path);
                let has_settled = now.is_some() && std::mem::replace(&mut file.seen, now) == now;
                if has_settled
                    && now != file.handled
                    && let Err(error) = self.follow(file)
                {
                    let Watched { step, name, .. } = file;
                    self.remember_refusal(step, name, &error);
                    tracing::warn!("step `{step}` keeps its module, though {name:?} has changed: {error}");
                }
            }
        }
    }

    fn watched(&self) -> Result<Vec<Watched>, Error> {
        let watch = |(step, spec): (String, wasmill_plan::ModuleSpec)| {
            Ok(Watched {
                name: spec.path.to_string_lossy().into_owned(),
                path: self.run.planned.file.folder().join(spec.path),
                seen: None,
                handled: None,
                sha256: Some(self.target(&self.run.started, &step)?.swaps.file.sha256),
                step,
            })
        };
        self.run
            .planned
            .file
            .declared_modules()?
            .into_iter()
            .filter(|(_, spec)| !spec.is_transform())
            .map(watch)
            .collect()
    }

    fn follow(&self, file: &mut Watched) -> Result<(), Error> {
        let module = ModuleFile::read(&file.path);
        let sha256 = module.as_ref().ok().map(|module| module.sha256.clone());
        if stamp(&file.path) != file.seen {
            return Ok(());
        }
        if sha256.is_some() && sha256 == file.sha256 {
            file.handled = file.seen;
            return Ok(());
        }
        // The next look tries again, once the restore, other request or probation is over.
        let Ok(_turn) = self.run.take_turn("a swap") else { return Ok(()) };
        let Ok(job) = self.run.settled_job() else { return Ok(()) };
        (file.handled, file.sha256) = (file.seen, sha256);
        let module = module.map_err(about_module(&file.name))?;
        let target = self.target(&job, &file.step)?;
        if module.sha256 != target.call.manifest.sha256 {
            let candidate = self.offered(&target, Some((file.name.clone(), module)), None)?;
            self.apply(&target, &candidate, self.revised(&target, &candidate)?, Change::Swap)?;
        }
        Ok(())
    }
}
