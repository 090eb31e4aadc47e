//! Output that waits in a checkpoint for its commit, for a sink whose transactions cannot outlast a process.
//!
//! Each subtask encodes its rows into *parcels*, and the checkpoint holds a *receipt* for each. The sink commits
//! them with a *marker*, the position of the last. Receipts are a stored format, which `docs/kafka-sink.md` describes.

use std::cmp::Reverse;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::task::Waker;
use std::thread::{self, JoinHandle};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::Bytes;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Fault, Prepared, SPILL_FOLDER, Storage, spilled_file};

/// A smaller parcel is part of the manifest.
const INLINE_BYTES: usize = 32 << 10;
/// A subtask holds two parcels at most: one that it fills, and one that is being stored.
pub const PARCEL_BYTES: usize = 8 << 20;
/// How far a subtask may run ahead of a commit. Without a bound, each would take longer than the last.
const MAX_PARCELS_AHEAD: usize = 16;

/// A parcel's place in its run. Parcels are committed in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    /// Rises with each start, since one that goes back to an older checkpoint may reuse numbers.
    pub writer: u64,
    /// The barrier that followed its rows.
    pub checkpoint: u64,
    /// Whose it is.
    pub subtask: usize,
    /// Which of that subtask's, since the barrier before.
    pub part: usize,
    /// In a marker, the bytes at the end of that parcel which are not committed.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub left: Reverse<usize>,
}

fn is_zero(bytes: &Reverse<usize>) -> bool {
    bytes.0 == 0
}

impl Position {
    /// The `writer` for a start that has found this marker. The clock puts it past all that a lost marker covered.
    pub fn next_writer(marker: Option<Self>, now_micros: i64) -> u64 {
        marker.map_or(0, |marker| marker.writer.saturating_add(1)).max(now_micros.max(0) as u64)
    }
}

/// Where one run's parcels go.
pub trait Destination: Clone + Serialize + DeserializeOwned {
    /// Whether one that a checkpoint gave can be used.
    fn is_valid(&self) -> bool;
}

/// One parcel, and where it is to go.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt<T> {
    /// Where.
    #[serde(flatten)]
    pub target: T,
    /// When.
    #[serde(flatten)]
    pub position: Position,
    /// What.
    #[serde(flatten)]
    pub contents: Contents,
}

/// A parcel, as its receipt holds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Contents {
    /// In the receipt itself.
    Inline {
        /// In base64.
        messages: String,
    },
    /// In a file of [`SPILL_FOLDER`].
    Spilled {
        /// It leads the receipt's text, where the engine looks for it.
        #[serde(skip)]
        file: String,
        /// Its XXH3-64.
        checksum: u64,
    },
}

impl Contents {
    /// For a small parcel.
    pub fn inline(parcel: &[u8]) -> Self {
        Self::Inline { messages: BASE64.encode(parcel) }
    }

    /// The parcel.
    pub fn read(&self, storage: &dyn Storage) -> Result<Bytes, Fault> {
        match self {
            Self::Inline { messages } => BASE64.decode(messages).map(Bytes::from).map_err(|_| malformed()),
            Self::Spilled { file, checksum } => {
                let problem = match storage.read(file, None)? {
                    Some(parcel) if xxh3_64(&parcel) == *checksum => return Ok(parcel),
                    Some(_) => "damaged",
                    None => "missing",
                };
                Err(Fault::lasting(format!("{}, which holds pending output, is {problem}", storage.locate(file))))
            }
        }
    }
}

impl<T: Destination> Receipt<T> {
    /// What of its parcel lies past a marker.
    pub fn read_after(&self, marker: Option<Position>, storage: &dyn Storage) -> Result<Bytes, Fault> {
        let parcel = self.contents.read(storage)?;
        match marker.filter(|marker| Position { left: self.position.left, ..*marker } == self.position) {
            Some(marker) => Ok(parcel.slice(parcel.len().checked_sub(marker.left.0).ok_or_else(malformed)?..)),
            None => Ok(parcel),
        }
    }

    /// As a checkpoint holds it.
    pub fn write(&self) -> String {
        let json = serde_json::to_string(self).expect("a receipt holds only strings and numbers");
        match &self.contents {
            Contents::Inline { .. } => json,
            Contents::Spilled { file, .. } => format!("{file} {json}"),
        }
    }

    /// Undoes [`Self::write`] for each.
    pub fn read_all(texts: &[String]) -> Result<Vec<Self>, Fault> {
        texts.iter().map(|text| Self::read(text).ok_or_else(malformed)).collect()
    }

    /// The same for one, unless it is malformed.
    pub fn read(text: &str) -> Option<Self> {
        let (lead, json) = text.split_at(text.find('{')?);
        let mut receipt: Self = serde_json::from_str(json).ok()?;
        if let Contents::Spilled { file, .. } = &mut receipt.contents {
            *file = spilled_file(lead)?.into();
        }
        receipt.target.is_valid().then_some(receipt)
    }
}

/// The parcels past the marker, each once: a savepoint and the run that it replaces may both hold one.
pub fn newer_than<T>(mut marker: Option<Position>, receipts: &[Receipt<T>]) -> impl Iterator<Item = &Receipt<T>> {
    receipts.iter().filter(move |receipt| {
        let is_newer = Some(receipt.position) > marker;
        marker = marker.max(Some(receipt.position));
        is_newer
    })
}

/// For a receipt or parcel that cannot be read.
pub fn malformed() -> Fault {
    Fault::lasting("the checkpoint's pending output is malformed")
}

/// Whether some work is under way, such as a commit, and the tasks that wait for its end.
#[derive(Default)]
pub struct Busy(Mutex<Option<Vec<Waker>>>);

impl Busy {
    /// The work lasts until the result is dropped.
    pub fn begin(self: &Arc<Self>) -> impl Send + use<> {
        struct Work(Arc<Busy>);
        impl Drop for Work {
            fn drop(&mut self) {
                let waiting = self.0.0.lock().take();
                waiting.into_iter().flatten().for_each(Waker::wake);
            }
        }
        self.0.lock().get_or_insert_default();
        Work(self.clone())
    }

    /// Whether it is under way. If so, its end wakes `waker`.
    pub fn wakes(&self, waker: &Waker) -> bool {
        let mut waiting = self.0.lock();
        if let Some(waiting) = waiting.as_mut().filter(|all| !all.iter().any(|known| known.data() == waker.data())) {
            waiting.push(waker.clone());
        }
        waiting.is_some()
    }
}

/// One subtask's parcels since the last barrier.
pub struct Stager {
    storage: Arc<dyn Storage>,
    run: String,
    subtask: usize,
    parcels: Vec<Contents>,
    upload: Upload,
    /// That of the last upload since the barrier.
    storing: Arc<Busy>,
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

impl Stager {
    /// `storage` is the checkpoints'.
    pub fn new(storage: Arc<dyn Storage>, run: &str, subtask: usize) -> Self {
        Self {
            storage,
            run: run.into(),
            subtask,
            parcels: Vec::new(),
            upload: Upload::default(),
            storing: Arc::default(),
        }
    }

    /// Notes a parcel as the next, and returns the work of storing it.
    fn spill(&mut self, parcel: Vec<u8>) -> impl FnOnce() -> Result<(), Fault> + use<> {
        let file = format!("{SPILL_FOLDER}/{}-{:016x}", self.run, RandomState::new().hash_one(self.subtask));
        self.parcels.push(Contents::Spilled { file: file.clone(), checksum: xxh3_64(&parcel) });
        let storage = self.storage.clone();
        move || match storage.create(&file, vec![parcel.into()])? {
            true => Ok(()),
            false => Err(Fault::passing(format!("{} exists already", storage.locate(&file)))),
        }
    }

    /// Takes all of `buffer` as a parcel, if it holds enough.
    pub fn offer(&mut self, buffer: &mut Vec<u8>) -> Result<(), Fault> {
        if buffer.len() < PARCEL_BYTES {
            return Ok(());
        }
        self.upload.finish()?;
        let store = self.spill(std::mem::replace(buffer, Vec::with_capacity(PARCEL_BYTES + INLINE_BYTES)));
        let work = self.storing.begin();
        let thread = thread::Builder::new().name("spill".into()).spawn(move || {
            let _work = work;
            store()
        });
        self.upload.0 = Some(thread.map_err(|error| Fault::io("cannot start a thread to store output", &error))?);
        Ok(())
    }

    /// Has `waker` woken once the parcel that is being stored is. Asked after this, [`Self::is_full`] needs no polling.
    pub fn wake_when_stored(&self, waker: &Waker) {
        self.storing.wakes(waker);
    }

    /// How many whole parcels it has had since the last barrier.
    pub fn parcels(&self) -> usize {
        self.parcels.len()
    }

    /// Whether further rows should wait.
    pub fn is_full(&self, buffered_bytes: usize, is_committing: bool) -> bool {
        let is_storing = self.storing.0.lock().is_some();
        let is_far_ahead = self.parcels.len() >= MAX_PARCELS_AHEAD && is_committing;
        is_far_ahead || (is_storing && buffered_bytes >= PARCEL_BYTES / 4 * 3)
    }

    /// Takes what is left at a barrier, and gives a receipt for each parcel.
    pub fn prepare(&mut self, target: &impl Destination, writer: u64, checkpoint: u64, last: Vec<u8>) -> Prepared {
        let store_last = if last.len() > INLINE_BYTES {
            Some(self.spill(last))
        } else {
            self.parcels.extend((!last.is_empty()).then(|| Contents::inline(&last)));
            None
        };
        let first = Position { writer, checkpoint, subtask: self.subtask, ..Position::default() };
        let receipt = |(part, contents)| {
            Receipt { target: target.clone(), position: Position { part, ..first }, contents }.write()
        };
        let ready = self.parcels.drain(..).enumerate().map(receipt).collect();
        let mut upload = std::mem::take(&mut self.upload);
        self.storing = Arc::default();
        let sync = move || store_last.map_or(Ok(()), |store| store()).and_then(|()| upload.finish());
        Prepared { ready, open: Vec::new(), sync: Some(Box::new(sync)) }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    use std::task::Wake;

    use super::*;

    struct Count(AtomicUsize);

    impl Wake for Count {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Relaxed);
        }
    }

    #[test]
    fn the_end_of_work_wakes_each_task_that_waited_once() {
        let (busy, count) = (Arc::new(Busy::default()), Arc::new(Count(0.into())));
        let waker = Waker::from(count.clone());
        assert!(!busy.wakes(&waker));
        let work = busy.begin();
        assert!(busy.wakes(&waker) && busy.wakes(&waker));
        assert_eq!(count.0.load(Relaxed), 0);
        drop(work);
        assert!(!busy.wakes(&waker));
        assert_eq!(count.0.load(Relaxed), 1);
    }
}
