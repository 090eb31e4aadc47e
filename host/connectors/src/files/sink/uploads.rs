//! One subtask's files on their way to an object store.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use bytes::Bytes;
use object_store::PutPayload;
use parking_lot::Mutex;
use wasmill_api::{Fault, Room};

use super::Folder;
use crate::objects::{Bucket, Errand};

/// Rows wait while this much, or this many files, are on their way.
const MAX_BYTES: usize = 64 << 20;
const MAX_FILES: usize = 1024;

/// Each with its file's name, oldest first. Dropping them ends them.
#[derive(Default)]
pub(super) struct Uploads(VecDeque<(String, Errand<()>)>);

impl Uploads {
    pub fn start(&mut self, bucket: &Bucket, load: &Load, name: &str, content: Vec<Bytes>) {
        let (bucket, key, payload) = (bucket.clone(), bucket.key(name), PutPayload::from_iter(content));
        let share = load.take(payload.content_length());
        let errand = Errand::start(async move {
            let _share = share;
            bucket.put(&key, payload).await
        });
        self.0.push_back((name.into(), errand));
    }

    /// Fails if one of the oldest has.
    pub fn check(&mut self, folder: &Folder) -> Result<(), Fault> {
        while let Some((name, errand)) = self.0.pop_front_if(|(_, errand)| errand.is_done()) {
            errand.wait().map_err(folder.fault("write", &name))?;
        }
        Ok(())
    }

    /// Waits for them all.
    pub fn finish(self, folder: &Folder) -> Result<(), Fault> {
        self.0.into_iter().try_for_each(|(name, errand)| errand.wait().map_err(folder.fault("write", &name)))
    }
}

/// The bytes and files of a subtask's uploads, also of those that a checkpoint has taken over.
#[derive(Clone, Default)]
pub(super) struct Load(Arc<Mutex<Underway>>);

#[derive(Default)]
struct Underway {
    bytes: usize,
    files: usize,
    waiting: Option<Waker>,
}

impl Load {
    pub fn room(&self, waker: &Waker) -> Room {
        let mut load = self.0.lock();
        if load.bytes < MAX_BYTES && load.files < MAX_FILES {
            return Room::Free;
        }
        load.waiting = Some(waker.clone());
        Room::Full(None)
    }

    /// Counts an upload until the result is dropped.
    fn take(&self, bytes: usize) -> impl Send + use<> {
        let mut load = self.0.lock();
        (load.bytes, load.files) = (load.bytes + bytes, load.files + 1);
        scopeguard::guard(self.clone(), move |load| {
            let mut load = load.0.lock();
            (load.bytes, load.files) = (load.bytes - bytes, load.files - 1);
            load.waiting.take().into_iter().for_each(Waker::wake);
        })
    }
}
