//! Requests to one place in an object store, each retried through a short outage.

mod copy;

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::StreamExt;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use wasmill_api::{Backoff, Cloud, ObjectUrl, Scrubber};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Trouble, is_odd, odd_keys};
use crate::folder::if_present;

/// How long a request is retried. After that the job's restarts take over.
const PATIENCE: Duration = Duration::from_secs(15);
/// Likewise, for a store that has never answered, and whose address may be wrong.
const FIRST_PATIENCE: Duration = Duration::from_secs(3);
/// Even if one silence has used up all that time.
const MIN_ATTEMPTS: u32 = 3;
const PAUSES: Backoff = Backoff(Duration::from_millis(50), Duration::from_secs(2));
/// A request fails if nothing comes for this long, beside the time that its upload may take.
const SILENCE: Duration = Duration::from_secs(30);
const SLOWEST_BYTES_A_SECOND: u64 = 128 << 10;
/// An outage is logged at most this often.
const QUIET: Duration = Duration::from_secs(10);
const MAX_REQUESTS: usize = 32;
/// With the 10,000 parts that S3 allows, an object may have 625 GiB.
const PART_BYTES: usize = 64 << 20;

/// The answer about an Azure blob carries this, if a copy to it has not succeeded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum UnfinishedCopy {
    Pending,
    Failed,
}

/// An object as it was at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub key: String,
    pub bytes: u64,
    /// Changes when the object is replaced by other content. It is never zero.
    pub version: u64,
}

impl From<ObjectMeta> for Entry {
    fn from(meta: ObjectMeta) -> Self {
        // Azure quotes a tag in a header, but not in a listing.
        let tag = meta.e_tag.unwrap_or_else(|| meta.last_modified.timestamp().to_string());
        let version = xxh3_64_with_seed(tag.trim_matches('"').as_bytes(), meta.size).max(1);
        Self { key: meta.location.into(), bytes: meta.size, version }
    }
}

/// Keys are whole, from the bucket's root. Every error comes of a [`Trouble`].
#[derive(Clone)]
pub(crate) struct Bucket(Arc<Inner>);

pub(crate) struct Clients {
    pub objects: Arc<dyn ObjectStore>,
    /// Lists by the start of a key. Only S3 needs it.
    pub pages: Option<Arc<dyn PaginatedListStore>>,
}

struct Inner {
    client: Arc<dyn ObjectStore>,
    pages: Option<Arc<dyn PaginatedListStore>>,
    cloud: Cloud,
    root: String,
    prefix: String,
    /// Stands for the URL, if that is a secret.
    reference: Option<String>,
    secrets: Scrubber,
    has_answered: AtomicBool,
    warned: Mutex<Option<Instant>>,
    turns: Semaphore,
}

impl Bucket {
    pub fn new(clients: Clients, url: ObjectUrl, reference: Option<String>, secrets: Scrubber) -> Self {
        Self(Arc::new(Inner {
            client: clients.objects,
            pages: clients.pages,
            cloud: url.cloud,
            root: url.root.into(),
            prefix: url.key.into(),
            reference,
            secrets,
            has_answered: AtomicBool::new(false),
            warned: Mutex::default(),
            turns: Semaphore::new(MAX_REQUESTS),
        }))
    }

    /// Whether the URL, and so each key, must stay out of messages.
    pub fn is_secret(&self) -> bool {
        self.0.reference.is_some()
    }

    /// The URL's scheme and bucket, which may be a secret.
    pub fn root(&self) -> &str {
        &self.0.root
    }

    /// The key of something under the URL or, for an empty name, the URL's own.
    pub fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.0.prefix).trim_matches('/').to_owned()
    }

    /// The reverse of [`Self::key`].
    pub fn name<'a>(&self, key: &'a str) -> &'a str {
        key.strip_prefix(&self.0.prefix).unwrap_or(key).trim_start_matches('/')
    }

    /// Something under the URL, for messages.
    pub fn show(&self, name: &str) -> String {
        let shown = match &self.0.reference {
            Some(reference) => format!("{reference}/{name}"),
            None => format!("{}/{}", self.0.root, self.key(name)),
        };
        shown.trim_end_matches('/').to_owned()
    }

    /// Absent if there is no such object.
    pub async fn head(&self, key: &str) -> io::Result<Option<Entry>> {
        let path = &path(key)?;
        Ok(self.find(key, || timed(0, self.0.client.head(path))).await?.map(Entry::from))
    }

    /// An object or a range of it, which must not be empty or start past its end.
    pub async fn get(&self, key: &str, range: Option<Range<u64>>) -> io::Result<Option<(Entry, Bytes)>> {
        let (path, range) = (&path(key)?, &range);
        let attempt = || async move {
            let options = GetOptions { range: range.clone().map(Into::into), ..GetOptions::default() };
            let found = timed(0, self.0.client.get_opts(path, options)).await?;
            let (entry, length) = (Entry::from(found.meta.clone()), found.range.end - found.range.start);
            let (mut stream, mut bytes) = (found.into_stream(), Vec::with_capacity(length.min(64 << 20) as usize));
            while let Some(more) = timed(0, async { stream.next().await.transpose() }).await? {
                bytes.extend_from_slice(&more);
            }
            if bytes.len() as u64 != length {
                return Err(Trouble::passing("its answer was cut short"));
            }
            Ok((entry, bytes.into()))
        };
        self.find(key, attempt).await
    }

    /// Reads an object that may be absent. To credentials that may list only a prefix, S3 says 403 in place of 404.
    async fn find<T, F>(&self, key: &str, attempt: impl Fn() -> F) -> io::Result<Option<T>>
    where
        F: Future<Output = Result<T, Trouble>>,
    {
        match self.retry(&attempt).await {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => match self.is_listed(key).await? {
                Some(false) => Ok(None),
                // It may have come in the meantime.
                Some(true) => if_present(self.retry(&attempt).await),
                None => Err(error),
            },
            found => if_present(found),
        }
    }

    /// Whether a listing has this key, if one can tell.
    pub async fn is_listed(&self, key: &str) -> io::Result<Option<bool>> {
        let Some(pages) = self.0.pages.as_ref() else { return Ok(None) };
        // A key comes before all that start with it.
        let first = || PaginatedListOptions { max_keys: Some(1), ..PaginatedListOptions::default() };
        match self.retry(|| timed(0, pages.list_paginated(Some(key), first()))).await {
            Ok(page) => Ok(match page.result.objects.first() {
                // The library drops the `/` from the end of a folder's empty marker.
                Some(object) => Some(object.location.as_ref() == key && object.size > 0),
                None => page.page_token.is_none().then_some(false),
            }),
            Err(error) if error.kind() == ErrorKind::Other => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// All that lies under a key, at any depth, and that a request can name.
    pub async fn list(&self, key: &str) -> io::Result<Vec<Entry>> {
        let mut entries = self.list_with_odd(key).await?;
        entries.retain(|entry| !is_odd(&entry.key));
        Ok(entries)
    }

    /// Likewise, with the keys that none can name.
    pub async fn list_with_odd(&self, key: &str) -> io::Result<Vec<Entry>> {
        let path = &path(key)?;
        let attempt = || async move {
            let (mut stream, mut entries) = (self.0.client.list(Some(path)), Vec::new());
            while let Some(meta) = timed(0, async { stream.next().await.transpose() }).await? {
                let entry = Entry::from(meta);
                entries.push(Entry { key: odd_keys::reveal(entry.key), ..entry });
            }
            Ok(entries)
        };
        self.retry(attempt).await
    }

    /// Writes an object under a key that nobody else uses.
    pub async fn put(&self, key: &str, payload: PutPayload) -> io::Result<()> {
        let (path, bytes) = (&path(key)?, payload.content_length() as u64);
        self.retry(|| timed(bytes, self.0.client.put(path, payload.clone()))).await.map(drop)
    }

    /// Likewise, for one that is too large for a single request.
    pub async fn put_in_parts(&self, key: &str, payload: PutPayload) -> io::Result<()> {
        let (path, parts) = (&path(key)?, &divide(payload));
        let attempt = || async move {
            let mut upload = timed(0, self.0.client.put_multipart(path)).await?;
            let written = async {
                for part in parts {
                    timed(PART_BYTES as u64, upload.put_part(part.clone())).await?;
                }
                timed(PART_BYTES as u64, upload.complete()).await.map(drop)
            }
            .await;
            if written.is_err() {
                // What this cannot remove is left to the bucket's lifecycle rule.
                timed(0, upload.abort()).await.ok();
            }
            written
        };
        self.retry(attempt).await
    }

    /// Writes an object unless its key is taken, and returns whether it did. If an answer was lost,
    /// an object with the very same bytes counts as written.
    pub async fn create(&self, key: &str, payload: PutPayload) -> io::Result<bool> {
        let (path, bytes) = (&path(key)?, payload.content_length() as u64);
        let may_have_written = &AtomicBool::new(false);
        let payload = &payload;
        let attempt = || async move {
            let client = &self.0.client;
            match timed(bytes, client.put_opts(path, payload.clone(), PutMode::Create.into())).await {
                Ok(_) => Ok(true),
                Err(trouble) if trouble.kind == ErrorKind::AlreadyExists => match timed(0, client.head(path)).await {
                    // S3 also says so while another write is under way, which may yet fail.
                    Err(gone) if gone.kind == ErrorKind::NotFound => Err(Trouble::passing("two writes have collided")),
                    found => found.map(|_| false),
                },
                Err(trouble) => {
                    may_have_written.store(true, Ordering::Relaxed);
                    Err(trouble)
                }
            }
        };
        let wrote = self.retry(attempt).await?;
        if wrote || !may_have_written.load(Ordering::Relaxed) {
            return Ok(wrote);
        }
        Ok(self.get(key, None).await?.is_some_and(|(_, stored)| is_same(&stored, payload)))
    }

    /// Removes an object, if it exists.
    pub async fn delete(&self, key: &str) -> io::Result<()> {
        let path = &path(key)?;
        if_present(self.retry(|| timed(0, self.0.client.delete(path))).await).map(drop)
    }

    async fn retry<T, F: Future<Output = Result<T, Trouble>>>(&self, attempt: impl Fn() -> F) -> io::Result<T> {
        let (mut first_failure, mut failures) = (None, 0);
        loop {
            let turn = self.0.turns.acquire().await;
            let result = attempt().await.map_err(|trouble| trouble.scrubbed(&self.0.secrets));
            drop(turn);
            let trouble = match result {
                Err(trouble) if trouble.may_pass() => trouble,
                answered => {
                    self.0.has_answered.store(true, Ordering::Relaxed);
                    return Ok(answered?);
                }
            };
            let patience = if self.0.has_answered.load(Ordering::Relaxed) { PATIENCE } else { FIRST_PATIENCE };
            failures += 1;
            if first_failure.get_or_insert_with(Instant::now).elapsed() >= patience && failures >= MIN_ATTEMPTS {
                return Err(trouble.into());
            }
            // A store may close an idle connection at any time, which is no outage.
            if failures > 1 {
                self.warn(&trouble);
            }
            tokio::time::sleep(PAUSES.after(failures - 1)).await;
        }
    }

    fn warn(&self, trouble: &Trouble) {
        let mut warned = self.0.warned.lock();
        if warned.is_none_or(|at| at.elapsed() >= QUIET) {
            *warned = Some(Instant::now());
            tracing::warn!("cannot reach {}: {trouble}; trying again", self.show(""));
        }
    }
}

fn path(key: &str) -> Result<Path, Trouble> {
    Path::parse(key).map_err(|_| Trouble::lasting("its name cannot be an object's key"))
}

fn time_limit(bytes: u64) -> Duration {
    SILENCE + Duration::from_secs(bytes / SLOWEST_BYTES_A_SECOND)
}

/// A request that sends `bytes`, within its time limit.
async fn timed<T>(bytes: u64, request: impl Future<Output = object_store::Result<T>>) -> Result<T, Trouble> {
    let limit = time_limit(bytes);
    match tokio::time::timeout(limit, request).await {
        Ok(answer) => Ok(answer?),
        Err(_) => Err(Trouble::passing(format!("no answer came within {limit:?}"))),
    }
}

fn is_same(stored: &[u8], payload: &PutPayload) -> bool {
    payload.iter().try_fold(stored, |rest, part| rest.strip_prefix(&part[..])).is_some_and(<[u8]>::is_empty)
}

/// Parts of one size, as some stores demand, and then the rest.
fn divide(payload: PutPayload) -> Vec<PutPayload> {
    let (mut parts, mut room) = (Vec::<Vec<Bytes>>::new(), 0);
    for mut bytes in payload {
        while !bytes.is_empty() {
            if room == 0 {
                parts.push(Vec::new());
                room = PART_BYTES;
            }
            let piece = bytes.split_to(room.min(bytes.len()));
            room -= piece.len();
            parts.last_mut().expect("one was just added").push(piece);
        }
    }
    parts.into_iter().map(PutPayload::from_iter).collect()
}
