//! Exactly-once: a subtask's messages wait in the checkpoint, or in files of its storage.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};

use wasmill_api::{Fault, Prepared, SPILL_FOLDER};

use super::marker::{Position, Target};
use super::parcel::{Contents, Receipt};
use super::{Outlet, Session, Shared};

/// A smaller parcel is part of the manifest.
const INLINE_BYTES: usize = 32 << 10;
/// A subtask holds two parcels at most: one that it fills, and one that is being stored.
const PARCEL_BYTES: usize = 8 << 20;
/// How far a subtask may run ahead of a commit. Without a bound, each would take longer than the last.
const MAX_PARCELS_AHEAD: usize = 16;

pub(super) struct Staged {
    shared: Arc<Shared>,
    target: Target,
    subtask: usize,
    /// The parcels since the last barrier.
    parcels: Vec<Contents>,
    upload: Upload,
}

/// A parcel on its way into the storage. Dropping it waits, so that the next start finds the file and removes it.
#[derive(Default)]
struct Upload(Option<JoinHandle<Result<(), Fault>>>);

impl Upload {
    fn finish(&mut self) -> Result<(), Fault> {
        let panicked = |_| Err(Fault::lasting("the thread that stores pending output has panicked"));
        self.0.take().map_or(Ok(()), |thread| thread.join().unwrap_or_else(panicked))
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        // No checkpoint names the file, so a failure loses nothing.
        self.finish().ok();
    }
}

impl Staged {
    pub fn new(shared: Arc<Shared>, run: &str, subtask: usize) -> Self {
        Self { target: shared.target(run), shared, subtask, parcels: Vec::new(), upload: Upload::default() }
    }

    /// Notes a parcel as the next, and returns the work of storing it.
    fn spill(&mut self, parcel: Vec<u8>) -> Result<impl FnOnce() -> Result<(), Fault> + use<>, Fault> {
        let file = format!("{SPILL_FOLDER}/{}-{:016x}", self.target.run, RandomState::new().hash_one(self.subtask));
        self.parcels.push(Contents::spilled(file.clone(), &parcel));
        let storage = self.shared.storage()?.clone();
        Ok(move || match storage.create(&file, vec![parcel.into()])? {
            true => Ok(()),
            false => Err(Fault::passing(format!("{} exists already", storage.locate(&file)))),
        })
    }
}

impl Outlet for Staged {
    fn enough_bytes(&self) -> usize {
        PARCEL_BYTES
    }

    fn offer(&mut self, buffer: &mut Vec<u8>) -> Result<(), Fault> {
        if buffer.len() < PARCEL_BYTES {
            return Ok(());
        }
        self.upload.finish()?;
        let store = self.spill(std::mem::replace(buffer, Vec::with_capacity(PARCEL_BYTES + INLINE_BYTES)))?;
        let thread = thread::Builder::new().name("kafka-spill".into()).spawn(store);
        self.upload.0 = Some(thread.map_err(|error| Fault::io("cannot start a thread to store output", &error))?);
        Ok(())
    }

    fn is_full(&mut self, buffered_bytes: usize) -> Result<bool, Fault> {
        let is_storing = self.upload.0.as_ref().is_some_and(|thread| !thread.is_finished());
        let is_far_ahead = self.parcels.len() >= MAX_PARCELS_AHEAD && self.shared.is_committing.load(Ordering::Relaxed);
        Ok(is_far_ahead || (is_storing && buffered_bytes >= PARCEL_BYTES / 4 * 3))
    }

    fn prepare(&mut self, checkpoint: u64, buffer: &mut Vec<u8>) -> Result<Prepared, Fault> {
        let last = std::mem::take(buffer);
        let store_last = if last.len() > INLINE_BYTES {
            Some(self.spill(last)?)
        } else {
            self.parcels.extend((!last.is_empty()).then(|| Contents::inline(&last)));
            None
        };
        let (writer, subtask) = (*self.shared.writer.lock(), self.subtask);
        let receipt = |(part, contents)| {
            let position = Position { writer, checkpoint, subtask, part, left: Default::default() };
            Receipt { target: self.target.clone(), position, contents }.write()
        };
        let ready = self.parcels.drain(..).enumerate().map(receipt).collect();
        let (shared, mut upload) = (self.shared.clone(), std::mem::take(&mut self.upload));
        let sync = move || {
            store_last.map_or(Ok(()), |store| store())?;
            upload.finish()?;
            // So that no checkpoint depends on a marker that is about to expire.
            let mut session = shared.session.lock();
            session.as_mut().map_or(Ok(()), Session::refresh_if_due).inspect_err(|_| *session = None)
        };
        Ok(Prepared { ready, open: Vec::new(), sync: Some(Box::new(sync)) })
    }
}
