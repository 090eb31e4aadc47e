//! Output that other runs committed to a sink's folder.

use std::collections::BTreeSet;

use wasmill_api::Fault;

use super::folder::Folder;
use super::names::{Committed, Owner, Receipt, is_partition};
use crate::folder::if_present;

pub(super) fn refusal(folder: &Folder) -> Fault {
    Fault::refused(format!(
        "{} holds the output of another run, of this job or of another, perhaps in hidden files; pass `--earlier-output keep|delete` to write beside it or to delete it, \
         or choose another `path`",
        folder.show("")
    ))
}

/// Fails if there is any, or if committing `recovered` would add some.
pub(super) fn refuse(folder: &Folder, run: &str, recovered: &[Receipt]) -> Result<(), Fault> {
    for receipt in recovered {
        if receipt.committed().is_some_and(|file| file.run != run) && folder.hides(receipt)? {
            return Err(refusal(folder));
        }
    }
    walk(folder, |_, _, file| if file.run == run { Ok(()) } else { Err(refusal(folder)) })
}

/// Deletes what `owner` committed, and the partition folders that this empties.
pub(super) fn delete(folder: &Folder, run: &str, owner: Owner) -> Result<(), Fault> {
    let mut changed = BTreeSet::new();
    let mut foreign = 0;
    walk(folder, |subfolder, name, file| {
        if file.run == run || file.owner != owner {
            foreign += usize::from(file.run != run);
            return Ok(());
        }
        changed.insert(String::new());
        changed.extend(subfolder.match_indices('/').map(|(end, _)| subfolder[..end].to_owned()));
        folder.remove(&format!("{subfolder}{name}"))
    })?;
    for subfolder in changed.iter().rev() {
        if subfolder.is_empty() || folder.root.dir().and_then(|dir| dir.remove_dir(subfolder)).is_err() {
            if_present(folder.root.sync(subfolder)).map_err(folder.fault("sync", subfolder))?;
        }
    }
    warn_of_foreign(folder, foreign);
    Ok(())
}

pub(super) fn warn_of_foreign(folder: &Folder, foreign: usize) {
    if foreign > 0 {
        tracing::warn!("kept {foreign} of the files in {}, which another job or step wrote", folder.show(""));
    }
}

/// Gives the subfolder (empty, or ending in `/`), name and origin of each committed file.
pub(super) fn walk(
    folder: &Folder,
    mut visit: impl FnMut(&str, &str, Committed<'_>) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let mut subfolders = vec![String::new()];
    while let Some(subfolder) = subfolders.pop() {
        for (name, kind) in folder.list(&subfolder)? {
            if kind.is_dir() && is_partition(&name) {
                subfolders.push(format!("{subfolder}{name}/"));
            } else if let Some(file) = Committed::parse(&name).filter(|_| kind.is_file()) {
                visit(&subfolder, &name, file)?;
            }
        }
    }
    Ok(())
}
