//! A sink's folder, whose path may be a secret.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use wasmill_engine::fault::Fault;
use wasmill_plan::Text;

use crate::durable::{if_present, is_blocked};

pub(in crate::write) struct Folder {
    job_folder: PathBuf,
    written: Text,
    root: PathBuf,
}

impl Folder {
    /// `written` is the job's `path`, and `revealed` what it stands for.
    pub fn new(job_folder: &Path, written: &Text, revealed: &str) -> Result<Self, Fault> {
        if revealed.is_empty() {
            return Err(Fault::refused("`path` is empty; name a folder"));
        }
        let folder = Self { job_folder: job_folder.into(), written: written.clone(), root: job_folder.join(revealed) };
        if is_blocked(&folder.root) {
            let shown = folder.show("");
            return Err(Fault::refused(format!("{shown} is a file, or lies under one; `path` must name a folder")));
        }
        Ok(folder)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The job's `path`, as it may be stored.
    pub fn written(&self) -> &Text {
        &self.written
    }

    /// The folder that another `path` in the same job file names, unless that is a secret.
    pub fn other(&self, written: &Text) -> Option<Self> {
        let Text::Plain(path) = written else { return None };
        Self::new(&self.job_folder, written, path).ok()
    }

    /// Something in the folder, or with an empty name the folder itself, for messages.
    pub fn show(&self, name: &str) -> String {
        let root = match &self.written {
            Text::Plain(_) => self.root.clone(),
            Text::Secret { secret: reference } | Text::SecretFile { secret_file: reference } => {
                format!("<secret {reference}>").into()
            }
        };
        format!("{:?}", if name.is_empty() { root } else { root.join(name) })
    }

    /// Describes an error met while trying to `verb` something in the folder.
    pub fn fault<'a>(&'a self, verb: &'a str, name: &'a str) -> impl Fn(io::Error) -> Fault + 'a {
        move |error| Fault::io(format_args!("cannot {verb} {}", self.show(name)), &error)
    }

    /// What stands under a name, if anything does.
    pub fn find(&self, name: &str) -> Result<Option<fs::Metadata>, Fault> {
        if_present(fs::symlink_metadata(self.root.join(name))).map_err(self.fault("look at", name))
    }

    /// Removes a file, if it exists.
    pub fn remove(&self, name: &str) -> Result<(), Fault> {
        if_present(fs::remove_file(self.root.join(name))).map(drop).map_err(self.fault("remove", name))
    }

    /// Visits what a subfolder holds, if it exists. Names that are not UTF-8 are never ours.
    pub fn list(
        &self,
        subfolder: &str,
        mut visit: impl FnMut(&str, fs::FileType) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let fault = self.fault("list", subfolder);
        for entry in if_present(fs::read_dir(self.root.join(subfolder))).map_err(&fault)?.into_iter().flatten() {
            let entry = entry.map_err(&fault)?;
            if let (Some(name), Some(kind)) =
                (entry.file_name().to_str(), if_present(entry.file_type()).map_err(&fault)?)
            {
                visit(name, kind)?;
            }
        }
        Ok(())
    }
}
