//! A sink's folder, on this machine or in an object store, whose path may be a secret.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs;
use wasmill_api::{Fault, ObjectUrl, Text};

use super::names::{Receipt, is_partition};
use super::remote::for_each;
use crate::folder::{LocalFolder, if_present};
use crate::objects::{Bucket, ObjectStores, wait};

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
        let found = wait(bucket.head(&bucket.key(name))).map_err(self.fault("look at", name))?;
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

    /// Removes these files durably, and the partitions' folders that this empties.
    pub fn remove_all(&self, names: &[String]) -> Result<(), Fault> {
        if let Some(bucket) = &self.bucket {
            let removed = for_each(names, async |name| bucket.delete(&bucket.key(name)).await);
            return removed.map(drop).map_err(self.fault("remove files from", ""));
        }
        names.iter().try_for_each(|name| self.remove(name))?;
        let changed: BTreeSet<&str> = names.iter().flat_map(|name| folders_above(name)).collect();
        for subfolder in changed.into_iter().rev() {
            if subfolder.is_empty() || self.root.dir().and_then(|dir| dir.remove_dir(subfolder)).is_err() {
                if_present(self.root.sync(subfolder)).map_err(self.fault("sync", subfolder))?;
            }
        }
        Ok(())
    }

    /// Gives the name of each file. Those in partitions' folders may be left out unless `is_deep`.
    pub fn walk(&self, is_deep: bool, mut visit: impl FnMut(&str) -> Result<(), Fault>) -> Result<(), Fault> {
        if let Some(bucket) = &self.bucket {
            let entries = wait(bucket.list(&bucket.key(""))).map_err(self.fault("list", ""))?;
            return entries.iter().try_for_each(|entry| visit(bucket.name(&entry.key)));
        }
        let mut subfolders = vec![String::new()];
        while let Some(subfolder) = subfolders.pop() {
            for (name, kind) in self.root.list(&subfolder).map_err(self.fault("list", &subfolder))? {
                if kind.is_file() {
                    visit(&format!("{subfolder}{name}"))?;
                } else if is_deep && kind.is_dir() && is_partition(&name) {
                    subfolders.push(format!("{subfolder}{name}/"));
                }
            }
        }
        Ok(())
    }
}

/// The sink's own folder, which is "", and each below it on the way to the file of this name.
pub(super) fn folders_above(name: &str) -> impl Iterator<Item = &str> {
    [""].into_iter().chain(name.match_indices('/').map(|(end, _)| &name[..end]))
}
