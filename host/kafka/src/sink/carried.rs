//! Exactly-once in a cluster: a subtask's messages are part of its task's own transaction.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use parking_lot::Mutex;
use wasmill_api::{Fault, Prepared, Room};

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
    /// The task, while it waits for room.
    writer: Mutex<Option<Waker>>,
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
            writer: Mutex::default(),
        }
    }

    pub(super) fn set_room(&self, bytes: usize) {
        self.room_bytes.store(bytes.min(MAX_WAITING_BYTES), Relaxed);
        self.wake_writer();
    }

    fn is_full(&self) -> bool {
        self.bytes.load(Relaxed) > self.room_bytes.load(Relaxed)
    }

    /// Both sides look under the lock, so no change goes unseen.
    fn wake_writer(&self) {
        let writer = self.writer.lock().take_if(|_| !self.is_full());
        writer.into_iter().for_each(Waker::wake);
    }

    pub(super) fn next_before(&self, barrier: u64) -> Option<Vec<u8>> {
        let (_, parcel) = self.parcels.lock().pop_front_if(|(next_barrier, _)| *next_barrier <= barrier)?;
        self.bytes.fetch_sub(parcel.len(), Relaxed);
        self.wake_writer();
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

    fn room(&mut self, _buffered_bytes: usize, waker: &Waker) -> Result<Room, Fault> {
        let mut writer = self.buffer.writer.lock();
        *writer = self.buffer.is_full().then(|| waker.clone());
        Ok(if writer.is_some() { Room::Full(None) } else { Room::Free })
    }

    fn prepare(&mut self, checkpoint: u64, buffer: &mut Vec<u8>) -> Result<Prepared, Fault> {
        if !buffer.is_empty() {
            self.post(std::mem::take(buffer));
        }
        self.next_barrier = checkpoint + 1;
        Ok(Prepared::default())
    }
}
