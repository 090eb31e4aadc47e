//! Joins the pieces of a file into one hidden file, which is then committed like any other.
//!
//! The first piece is removed first, and only when the whole is durable. So while it is there, all are, and the join can
//! be done again. No piece ever changes, so a stale worker that joins them too makes the same file.

use std::hash::{BuildHasher, RandomState};
use std::{io, thread};

use bytes::Bytes;
use object_store::PutPayload;
use wasmill_api::Fault;

use super::MAX_OBJECT_BYTES;
use super::folder::Folder;
use super::names::{Receipt, piece_name};
use super::part::are_small;
use super::remote::for_each;
use crate::objects::{Bucket, wait};

/// Of files.
const MAX_AT_ONCE: usize = 16;

/// Gives, for each receipt, one of a file in one piece.
pub(super) fn join_all(folder: &Folder, mut receipts: Vec<Receipt>) -> Result<Vec<Receipt>, Fault> {
    let mut divided: Vec<&mut Receipt> = receipts.iter_mut().filter(|receipt| receipt.pieces > 1).collect();
    // Objects are joined in memory.
    let largest_bytes = divided.iter().map(|receipt| receipt.bytes).max().unwrap_or(1);
    let at_once = (MAX_OBJECT_BYTES / largest_bytes).clamp(1, MAX_AT_ONCE as u64) as usize;
    let share = divided.len().div_ceil(at_once).max(1);
    thread::scope(|scope| {
        let threads = divided.chunks_mut(share).map(|receipts| {
            let work = || receipts.iter_mut().try_for_each(|receipt| join(folder, receipt));
            thread::Builder::new().name("join".into()).spawn_scoped(scope, work)
        });
        threads.collect::<Vec<_>>().into_iter().try_for_each(|thread| {
            let ended = thread.map_err(folder.fault("start a thread to commit to", ""))?.join();
            ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })?;
    Ok(receipts)
}

fn join(folder: &Folder, receipt: &mut Receipt) -> Result<(), Fault> {
    let names: Vec<String> = (1..=receipt.pieces).map(|number| piece_name(&receipt.pending, number)).collect();
    if folder.holds(&receipt.pending)? {
        let joined = match &folder.bucket {
            Some(bucket) => join_objects(folder, bucket, receipt, &names),
            None => join_files(folder, receipt, &names),
        };
        // A successor, or the process that this one replaces, may just have joined them.
        if joined.is_err() && folder.holds(&receipt.pending)? {
            return joined;
        }
    }
    receipt.pieces = 1;
    if let Some(bytes) = folder.size(&receipt.joined())? {
        folder.remove_all(&names[..1])?;
        folder.remove_all(&names[1..])?;
        (receipt.pending, receipt.bytes) = (receipt.joined(), bytes);
    } else if let Some(bytes) = folder.size(&receipt.name)?.filter(|bytes| *bytes > 0 && receipt.footer().is_some()) {
        // It is committed, with one footer in place of many.
        receipt.bytes = bytes;
    }
    Ok(())
}

fn join_files(folder: &Folder, receipt: &Receipt, names: &[String]) -> Result<(), Fault> {
    let sizes = names.iter().map(|name| folder.size(name)).collect::<Result<_, _>>()?;
    expect_all(folder, receipt, names, sizes)?;
    let root = &folder.root;
    // A name of its own, since a stale worker may be at the same work.
    let draft = format!("{}{}", receipt.joined(), RandomState::new().hash_one(0));
    let write = || {
        let (dir, mut whole) = (root.dir()?, root.create_new(&draft)?);
        let mut pieces = names.iter().map(|name| root.read(name));
        match receipt.footer() {
            Some(footer) => (footer.join_files)(&mut pieces, are_small(receipt.bytes, receipt.pieces), &mut whole)?,
            None => pieces.try_for_each(|piece| io::copy(&mut piece?, &mut whole).map(drop))?,
        }
        whole.sync_data()?;
        dir.metadata(&receipt.pending)?;
        dir.rename(&draft, &dir, receipt.joined())?;
        root.sync("")
    };
    write().and(root.remove(&draft)).map_err(folder.fault("join", &receipt.pending))
}

fn join_objects(folder: &Folder, bucket: &Bucket, receipt: &Receipt, names: &[String]) -> Result<(), Fault> {
    let fault = folder.fault("join", &receipt.pending);
    let fetch = async |name: &String| Ok(bucket.get(&bucket.key(name), None).await?.map(|(_, bytes)| bytes));
    let pieces: Vec<Option<Bytes>> = for_each(names, fetch).map_err(&fault)?;
    expect_all(folder, receipt, names, pieces.iter().map(|piece| piece.as_ref().map(|it| it.len() as u64)).collect())?;
    let pieces = pieces.into_iter().flatten();
    let whole = if let Some(footer) = receipt.footer() {
        let mut whole = Vec::new();
        (footer.join_bytes)(&mut pieces.map(Ok), are_small(receipt.bytes, receipt.pieces), &mut whole)
            .map_err(&fault)?;
        PutPayload::from(whole)
    } else {
        pieces.collect()
    };
    wait(bucket.put(&bucket.key(&receipt.joined()), whole)).map_err(&fault)
}

/// Fails unless the pieces, of these sizes, are as they were written.
fn expect_all(folder: &Folder, receipt: &Receipt, names: &[String], sizes: Vec<Option<u64>>) -> Result<(), Fault> {
    let found_bytes: u64 = sizes.iter().flatten().sum();
    let what = match sizes.iter().position(Option::is_none) {
        Some(index) => format!("{} was deleted before its commit", folder.show(&names[index])),
        None if found_bytes == receipt.bytes => return Ok(()),
        None => format!(
            "{} and its further pieces have {found_bytes} bytes, not {}",
            folder.show(&receipt.pending),
            receipt.bytes
        ),
    };
    Err(Fault::lasting(format!("{what}; put back a whole copy, or run with --fresh")))
}
