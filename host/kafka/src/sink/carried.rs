//! Exactly-once in a cluster: a subtask's messages are part of its task's own transaction.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use parking_lot::Mutex;
use wasmill_api::{Fault, Prepared};

use super::Outlet;

const PARCEL_BYTES: usize = 256 << 10;
/// Past this much, or what the brokers take in a moment, rows wait. It lets a task work on while its last checkpoint is committed.
const MAX_WAITING_BYTES: usize = 16 << 20;

/// One sink subtask's encoded messages, on their way to a [`super::Transactor`].
pub struct SendBuffer {
    pub(super) topic: String,
    /// Each with the number of the barrier that follows it.
    parcels: Mutex<VecDeque<(u64, Vec<u8>)>>,
    bytes: AtomicUsize,
    room_bytes: AtomicUsize,
    sender: Waker,
}

impl SendBuffer {
    /// `sender` is woken for each parcel.
    pub fn new(topic: &str, sender: Waker) -> Self {
        Self {
            topic: topic.into(),
            parcels: Mutex::default(),
            bytes: 0.into(),
            room_bytes: PARCEL_BYTES.into(),
            sender,
        }
    }

    pub(super) fn set_room(&self, bytes: usize) {
        self.room_bytes.store(bytes.min(MAX_WAITING_BYTES), Relaxed);
    }

    pub(super) fn next_before(&self, barrier: u64) -> Option<Vec<u8>> {
        let (_, parcel) = self.parcels.lock().pop_front_if(|(next_barrier, _)| *next_barrier <= barrier)?;
        self.bytes.fetch_sub(parcel.len(), Relaxed);
        Some(parcel)
    }
}

pub(super) struct Carried {
    pub buffer: Arc<SendBuffer>,
    pub next_barrier: u64,
}

impl Carried {
    fn post(&self, parcel: Vec<u8>) {
        self.buffer.bytes.fetch_add(parcel.len(), Relaxed);
        self.buffer.parcels.lock().push_back((self.next_barrier, parcel));
        self.buffer.sender.wake_by_ref();
    }
}

impl Outlet for Carried {
    fn enough_bytes(&self) -> usize {
        PARCEL_BYTES
    }

    fn offer(&mut self, buffer: &mut Vec<u8>) -> Result<(), Fault> {
        if buffer.len() >= PARCEL_BYTES {
            self.post(std::mem::replace(buffer, Vec::with_capacity(PARCEL_BYTES + PARCEL_BYTES / 8)));
        }
        Ok(())
    }

    fn is_full(&mut self, _buffered_bytes: usize) -> Result<bool, Fault> {
        Ok(self.buffer.bytes.load(Relaxed) > self.buffer.room_bytes.load(Relaxed))
    }

    fn prepare(&mut self, checkpoint: u64, buffer: &mut Vec<u8>) -> Result<Prepared, Fault> {
        if !buffer.is_empty() {
            self.post(std::mem::take(buffer));
        }
        self.next_barrier = checkpoint + 1;
        Ok(Prepared::default())
    }
}
