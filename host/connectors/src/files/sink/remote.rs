//! The file sink on an object store. A file is uploaded whole under its hidden name, and a commit
//! copies it to its real one within the store and then deletes it.

use std::collections::BTreeMap;
use std::io;

use futures::{StreamExt, TryStreamExt, stream};

use super::names::Receipt;
use crate::objects::{Bucket, Entry, Trouble, wait};

const MAX_AT_ONCE: usize = 16;

/// Makes a request for each item, several at once, and returns the answers in the items' order.
pub(super) fn for_each<I, T>(items: &[I], request: impl AsyncFn(&I) -> io::Result<T>) -> io::Result<Vec<T>> {
    let answers =
        stream::iter(items).enumerate().map(async |(index, item)| io::Result::Ok((index, request(item).await?)));
    let answers: BTreeMap<usize, T> = wait(answers.buffer_unordered(MAX_AT_ONCE).try_collect())?;
    Ok(answers.into_values().collect())
}

/// Returns the receipts whose file is under neither of its names.
pub(super) fn publish<'a>(bucket: &Bucket, receipts: &'a [Receipt]) -> io::Result<Vec<&'a Receipt>> {
    // One writer's files in one partition appear in order.
    let mut lanes = BTreeMap::<_, Vec<_>>::new();
    for receipt @ Receipt { pending, name, .. } in receipts {
        let lane = (pending.rsplit_once('-').map(|(writer, _)| writer), name.rsplit_once('/').map(|(at, _)| at));
        lanes.entry(lane).or_default().push(receipt);
    }
    let missing = for_each(&Vec::from_iter(lanes.into_values()), async |lane| {
        let mut missing = Vec::new();
        for &receipt in lane {
            if !publish_file(bucket, &bucket.key(&receipt.pending), &bucket.key(&receipt.name), receipt.bytes).await? {
                missing.push(receipt);
            }
        }
        Ok(missing)
    });
    Ok(missing?.concat())
}

/// Whether the file is there, whole. A second copy only writes the same bytes under the same name.
async fn publish_file(bucket: &Bucket, pending: &str, name: &str, bytes: u64) -> io::Result<bool> {
    // A copy that has failed may leave an empty object.
    let is_whole = |found: Option<Entry>| found.is_some_and(|found| found.bytes == bytes);
    let Some(found) = bucket.head(pending).await? else { return bucket.head(name).await.map(is_whole) };
    if found.bytes != bytes {
        let (hidden, found) = (bucket.name(pending), found.bytes);
        let reason = format!("{hidden} has {found} bytes, not {bytes}; put back a whole copy, or run with --fresh");
        return Err(Trouble::lasting(reason).into());
    }
    if let Err(error) = bucket.copy(pending, name, bytes).await {
        // A successor, or the process that this one replaces, may just have committed it.
        if error.kind() == io::ErrorKind::Other || bucket.head(pending).await?.is_some() {
            return Err(error);
        }
        return bucket.head(name).await.map(is_whole);
    }
    bucket.delete(pending).await.map(|()| true)
}
