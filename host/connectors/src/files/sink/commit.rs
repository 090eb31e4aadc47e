//! Makes hidden files durable and publishes them. A crash may interrupt any step, and each can be
//! repeated.

use std::collections::BTreeSet;
use std::io;

use cap_std::fs::{MetadataExt, OpenOptions};
use rustix::fs::{RenameFlags, renameat_with};
use rustix::io::Errno;
use wasmill_api::Fault;

use super::folder::{Folder, folders_above};
use super::names::Receipt;
use super::part::Piece;
use crate::folder::{LocalFolder, if_present};

/// The first phase: after it, the files survive a power cut under their hidden names.
pub(super) fn sync(folder: &Folder, pieces: &[Piece]) -> Result<(), Fault> {
    for Piece { name, bytes, .. } in pieces {
        let file = folder.root.read(name);
        let synced = file.and_then(|file| file.sync_data().and_then(|()| file.metadata()));
        expect_whole(folder, name, *bytes, synced.map_err(folder.fault("sync", name))?.len())?;
    }
    folder.root.sync("").map_err(folder.fault("sync", ""))
}

/// The second phase. Returns the receipts whose file is under neither of its names.
pub(super) fn publish<'a>(folder: &Folder, receipts: &'a [Receipt]) -> Result<Vec<&'a Receipt>, Fault> {
    let mut missing = Vec::new();
    let mut changed = BTreeSet::new();
    for receipt in receipts {
        match (folder.find(&receipt.pending)?, folder.find(&receipt.name)?) {
            (None, None) => missing.push(receipt),
            (None, Some(_)) => {}
            (Some(pending), None) => {
                expect_whole(folder, &receipt.pending, receipt.bytes, pending.len())?;
                cut_and_rename(&folder.root, receipt, pending.len()).map_err(folder.fault("commit", &receipt.name))?;
            }
            // A power cut can leave both names of a file that was moving between folders.
            (Some(pending), Some(taken)) if (pending.dev(), pending.ino()) == (taken.dev(), taken.ino()) => {
                folder.remove(&receipt.pending)?;
            }
            // A stale worker has joined the pieces a second time.
            (Some(pending), Some(taken)) if receipt.is_joined() && pending.len() == taken.len() => {
                folder.remove(&receipt.pending)?;
            }
            (Some(_), Some(_)) => {
                return Err(Fault::lasting(format!(
                    "cannot commit {}, because another file is named {}; move that one away and run the job again",
                    folder.show(&receipt.pending),
                    folder.show(&receipt.name)
                )));
            }
        }
        // Also if nothing was left to do, since the attempt that did it may have ended before its sync.
        changed.extend(folders_above(&receipt.name));
    }
    // The root comes last, so that no hidden name is durably gone before the new one is there.
    for subfolder in changed.into_iter().rev() {
        if_present(folder.root.sync(subfolder)).map_err(folder.fault("sync", subfolder))?;
    }
    Ok(missing)
}

/// For the output of a restored checkpoint.
pub(super) fn warn_of_missing(folder: &Folder, missing: &[&Receipt]) {
    if let Some(first) = missing.first() {
        tracing::warn!(
            "{} of the restored checkpoint's output files cannot be found, such as {}. If they were moved after \
             their commit, all is well. If hidden files were deleted, their rows are lost, and only --fresh \
             writes them again",
            missing.len(),
            folder.show(&first.name)
        );
    }
}

fn expect_whole(folder: &Folder, name: &str, bytes: u64, found_bytes: u64) -> Result<(), Fault> {
    if found_bytes >= bytes {
        return Ok(());
    }
    Err(Fault::lasting(format!(
        "{} has only {found_bytes} of the {bytes} bytes that were written to it; put back a whole copy, or run with --fresh",
        folder.show(name)
    )))
}

fn cut_and_rename(root: &LocalFolder, receipt: &Receipt, found_bytes: u64) -> io::Result<()> {
    let (from, to) = (&receipt.pending, &receipt.name);
    let file = root.open(from, OpenOptions::new().write(true))?;
    if found_bytes > receipt.bytes {
        file.set_len(receipt.bytes)?;
    }
    // An earlier attempt may have cut the file and not synced it. For a clean file this is cheap.
    file.sync_data()?;
    root.create_above(to)?;
    // The call gets folders that are known to lie inside, and the last parts of the names.
    let within = |name: &'_ str| {
        let (folder, own) = name.rsplit_once('/').unwrap_or(("", name));
        io::Result::Ok((root.read(folder)?, own.to_owned()))
    };
    let (old, new, dir) = (within(from)?, within(to)?, root.dir()?);
    match renameat_with(old.0, old.1, new.0, new.1, RenameFlags::NOREPLACE) {
        // NFS and others lack the flag. The name was free a moment ago, and no other writer gives it.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => dir.rename(from, &dir, to),
        result => Ok(result?),
    }
}

/// Refuses to go on while output waits in a folder that the job's `path` no longer names.
pub(super) fn refuse_stranded(folder: &Folder, recovered: &[Receipt]) -> Result<(), Fault> {
    for receipt in recovered.iter().filter(|receipt| receipt.path != folder.written) {
        let Some(old) = folder.other(&receipt.path) else { continue };
        let is_here = folder.hides(receipt)? || folder.holds(&receipt.name)?;
        if !is_here && old.hides(receipt)? {
            return Err(Fault::refused(format!(
                "`path` has changed while output is pending in {}; run and stop the job once with the old path, or \
                 move that folder's `.pending-*` files to {}",
                old.show(""),
                folder.show("")
            )));
        }
    }
    Ok(())
}
