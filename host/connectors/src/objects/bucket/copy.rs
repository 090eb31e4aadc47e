//! Copies within a store, which count only once the store has confirmed them.

use std::io::{self, ErrorKind};
use std::time::Instant;

use object_store::path::Path;
use object_store::{GetOptions, ObjectStoreExt};
use wasmill_api::Cloud;

use super::{Bucket, PAUSES, UnfinishedCopy, path, time_limit, timed};
use crate::objects::Trouble;

impl Bucket {
    /// Copies an object of this size to a key that is only ever given these bytes. Then the source may be deleted.
    pub async fn copy(&self, from: &str, to: &str, bytes: u64) -> io::Result<()> {
        let (from, to) = (&path(from)?, &path(to)?);
        self.retry(|| self.copy_once(from, to, bytes)).await
    }

    async fn copy_once(&self, from: &Path, to: &Path, bytes: u64) -> Result<(), Trouble> {
        let client = &self.0.client;
        let answer = match self.0.cloud {
            // Azure first empties the target. If that is another process's whole copy, the source may soon be gone.
            Cloud::Azure => match timed(bytes, client.copy_if_not_exists(from, to)).await {
                Err(trouble) if trouble.kind == ErrorKind::AlreadyExists => match self.await_copy(to, bytes).await? {
                    true => Ok(()),
                    false => timed(bytes, client.copy(from, to)).await,
                },
                answer => answer,
            },
            Cloud::S3 | Cloud::Google => timed(bytes, client.copy(from, to)).await,
        };
        match answer {
            Err(trouble) if trouble.is_unconfirmed() => match self.await_copy(to, bytes).await? {
                true => Ok(()),
                false => Err(Trouble::passing("the store has taken on a copy, but has not made it")),
            },
            // The store's word counts, and not a look: a reader may have taken the copy away already.
            answer => answer,
        }
    }

    /// Whether a copy, which may go on in the background, is whole within its time limit.
    async fn await_copy(&self, to: &Path, bytes: u64) -> Result<bool, Trouble> {
        let (start, mut waits) = (Instant::now(), 0);
        while start.elapsed() < time_limit(bytes) {
            let found = timed(0, self.0.client.get_opts(to, GetOptions { head: true, ..GetOptions::default() })).await;
            match found.map(|found| (found.extensions.get::<UnfinishedCopy>().copied(), found.meta.size)) {
                Ok((None, size)) if size == bytes => return Ok(true),
                Ok((None | Some(UnfinishedCopy::Pending), _)) => tokio::time::sleep(PAUSES.after(waits)).await,
                Err(trouble) if trouble.may_pass() => return Err(trouble),
                // If the cause lasts, the next copy is told so.
                Ok((Some(UnfinishedCopy::Failed), _)) | Err(_) => break,
            }
            waits += 1;
        }
        Ok(false)
    }
}
