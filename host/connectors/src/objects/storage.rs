//! Checkpoint storage in an object store.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use object_store::PutPayload;
use wasmill_api::{Fault, Storage};

use super::{Bucket, wait};
use crate::store::fault;

/// A small object that is written twice, to see the second write refused. It stays, since another
/// process may be doing the same.
const PROBE: &str = ".probe";
/// S3 takes 5 GiB in one request, but a failure would send it all again.
const MAX_PUT_BYTES: usize = 256 << 20;

pub(super) struct ObjectStorage {
    bucket: Bucket,
    is_proven: AtomicBool,
    pub(super) max_put_bytes: usize,
}

impl ObjectStorage {
    pub fn new(bucket: Bucket) -> Self {
        Self { bucket, is_proven: AtomicBool::new(false), max_put_bytes: MAX_PUT_BYTES }
    }

    /// Refuses a store whose conditional writes always succeed.
    fn prove(&self) -> Result<(), Fault> {
        if self.is_proven.load(Ordering::Relaxed) {
            return Ok(());
        }
        let (bucket, key) = (&self.bucket, self.bucket.key(PROBE));
        let refuses = wait(async {
            // With other bytes each time, an earlier write is never taken for one whose answer was lost.
            for attempt in 0..2 {
                let mark = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), attempt);
                if !bucket.create(&key, mark.to_string().into()).await? {
                    return Ok(true);
                }
            }
            bucket.delete(&key).await.map(|()| false)
        });
        if !refuses.map_err(fault(self, "write to", ""))? {
            return Err(Fault::refused(format!(
                "cannot keep state in {}: the store ignores conditional writes (`If-None-Match`), so it could not \
                 stop two processes from running one job. Use a store, or a version of it, that honours them",
                self.locate("")
            )));
        }
        self.is_proven.store(true, Ordering::Relaxed);
        Ok(())
    }
}

impl Storage for ObjectStorage {
    fn create(&self, name: &str, parts: Vec<Bytes>) -> Result<bool, Fault> {
        self.prove()?;
        let (bucket, key, payload) = (&self.bucket, self.bucket.key(name), PutPayload::from_iter(parts));
        // An upload in parts has no condition. Only for a manifest's name do two processes compete.
        let in_parts = payload.content_length() > self.max_put_bytes && !name.starts_with("manifests/");
        let wrote = wait(async {
            if !in_parts {
                return bucket.create(&key, payload).await;
            }
            if bucket.head(&key).await?.is_some() {
                return Ok(false);
            }
            bucket.put_in_parts(&key, payload).await.map(|()| true)
        });
        wrote.map_err(fault(self, "write", name))
    }

    fn read(&self, name: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>, Fault> {
        let (bucket, key) = (&self.bucket, self.bucket.key(name));
        let read = wait(async {
            let found = match (bucket.get(&key, range.clone()).await, range) {
                // Stores turn down a range that is empty or lies past the end, each in its own way.
                (Err(error), Some(range)) if error.kind() == io::ErrorKind::InvalidInput => {
                    let Some(entry) = bucket.head(&key).await? else { return Ok(None) };
                    let range = range.start..range.end.min(entry.bytes);
                    if range.is_empty() { Some((entry, Bytes::new())) } else { bucket.get(&key, Some(range)).await? }
                }
                (found, _) => found?,
            };
            Ok(found.map(|(_, bytes)| bytes))
        });
        read.map_err(fault(self, "read", name))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, Fault> {
        let entries = wait(self.bucket.list(&self.bucket.key(folder))).map_err(fault(self, "list", folder))?;
        let names = entries.iter().map(|entry| self.bucket.name(&entry.key));
        // A console marks a folder with an object of its name.
        Ok(names.filter(|name| ![PROBE, folder].contains(name)).map(str::to_owned).collect())
    }

    fn delete(&self, name: &str) -> Result<(), Fault> {
        wait(self.bucket.delete(&self.bucket.key(name))).map_err(fault(self, "delete", name))
    }

    fn locate(&self, name: &str) -> String {
        self.bucket.show(name)
    }
}
