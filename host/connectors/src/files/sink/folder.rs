//! A sink's folder, on this machine or in an object store, whose path may be a secret.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs;
use wasmill_api::{Fault, ObjectUrl, Text};

use super::names::Receipt;
use crate::folder::{LocalFolder, if_present};
use crate::objects::{Bucket, ObjectStores};

pub(crate) struct Folder {
    job_folder: PathBuf,
    /// The job's `path`, as it may be stored.
    pub written: Text,
    /// A path, or the URL of `bucket`.
    pub root: LocalFolder,
    /// Present in an object store, where of the ways to look at files only [`Self::size`] and its users apply.
    pub bucket: Option<Bucket>,
    stores: ObjectStores,
}

impl Folder {
    /// `written` is the job's `path`, and `revealed` what it stands for.
    pub fn new(job_folder: &Path, stores: &ObjectStores, written: &Text, revealed: &str) -> Result<Self, Fault> {
        if revealed.is_empty() {
            return Err(Fault::refused("`path` is empty; name a folder"));
        }
        let bucket = ObjectUrl::is_url(revealed).then(|| stores.bucket(revealed, written)).transpose()?;
        let root = LocalFolder(if bucket.is_some() { revealed.into() } else { job_folder.join(revealed) });
        let folder =
            Self { job_folder: job_folder.into(), written: written.clone(), root, bucket, stores: stores.clone() };
        if folder.bucket.is_none() && folder.root.is_blocked() {
            let shown = folder.show("");
            return Err(Fault::refused(format!("{shown} is a file, or lies under one; `path` must name a folder")));
        }
        Ok(folder)
    }

    /// The folder that another `path` in the same job file names, unless that is a secret.
    pub fn other(&self, written: &Text) -> Option<Self> {
        let Text::Plain(path) = written else { return None };
        Self::new(&self.job_folder, &self.stores, written, path).ok()
    }

    /// Something in the folder, or with an empty name the folder itself, for messages.
    pub fn show(&self, name: &str) -> String {
        let root = self.written.stand_in().map_or_else(|| self.root.0.clone(), PathBuf::from);
        format!("{:?}", if name.is_empty() { root } else { root.join(name) })
    }

    /// Describes an error met while trying to `verb` something in the folder.
    pub fn fault<'a>(&'a self, verb: &'a str, name: &'a str) -> impl Fn(io::Error) -> Fault + 'a {
        move |error| Fault::io(format_args!("cannot {verb} {}", self.show(name)), &error)
    }

    /// Whether anything stands under a name.
    pub fn holds(&self, name: &str) -> Result<bool, Fault> {
        Ok(self.size(name)?.is_some())
    }

    /// The size of what stands under a name, if anything does.
    pub fn size(&self, name: &str) -> Result<Option<u64>, Fault> {
        let Some(bucket) = &self.bucket else { return Ok(self.find(name)?.map(|found| found.len())) };
        let key = bucket.key(name);
        let found =
            bucket.wait(|bucket| async move { bucket.head(&key).await }).map_err(self.fault("look at", name))?;
        Ok(found.map(|entry| entry.bytes))
    }

    /// Whether the output of a receipt is here under a hidden name.
    pub(super) fn hides(&self, receipt: &Receipt) -> Result<bool, Fault> {
        Ok(self.holds(&receipt.pending)? || (receipt.pieces > 1 && self.holds(&receipt.joined())?))
    }

    /// What stands under a name, if anything does.
    pub fn find(&self, name: &str) -> Result<Option<fs::Metadata>, Fault> {
        if_present(self.root.dir().and_then(|dir| dir.symlink_metadata(name))).map_err(self.fault("look at", name))
    }

    /// Removes a file, if it exists.
    pub fn remove(&self, name: &str) -> Result<(), Fault> {
        self.root.remove(name).map_err(self.fault("remove", name))
    }

    /// What a subfolder holds, if it exists.
    pub fn list(&self, subfolder: &str) -> Result<Vec<(String, fs::FileType)>, Fault> {
        self.root.list(subfolder).map_err(self.fault("list", subfolder))
    }
}
