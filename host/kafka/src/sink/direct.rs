//! At-least-once: a subtask's messages are sent as they come, and a checkpoint waits for their delivery.

use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::{Duration, Instant};

use wasmill_api::{Deferred, Fault, Prepared, Room};

use super::sender::{LANES, Sender};
use super::{Outlet, Shared};

const CHUNK_BYTES: usize = 64 << 10;
/// Past this much undelivered, rows wait.
const MAX_UNDELIVERED_BYTES: usize = 32 << 20;
/// No other thread takes the delivery reports that make room, so a full writer must look for them itself.
const POLL_INTERVAL: Duration = Duration::from_millis(2);

pub(super) struct Direct {
    shared: Arc<Shared>,
    subtask: usize,
    /// Made for the first message, so that a subtask without rows holds no connection.
    sender: Option<Arc<Sender>>,
    /// That of the messages since the last barrier.
    lane: usize,
    full_since: Option<Instant>,
}

impl Direct {
    /// The lane follows `checkpoint`, so that it is not the one that the writer before a swap still drains.
    pub fn new(shared: Arc<Shared>, subtask: usize, checkpoint: u64) -> Self {
        Self { shared, subtask, sender: None, lane: checkpoint as usize % LANES, full_since: None }
    }

    /// That of the writer before a swap, while it may have messages: a new one could overtake them.
    fn find_sender(&self) -> Result<Arc<Sender>, Fault> {
        let Shared { connection, rules, senders, .. } = &*self.shared;
        let earlier = senders.lock().get(&self.subtask).and_then(Weak::upgrade);
        if let Some(sender) = earlier {
            return Ok(sender);
        }
        let rules = *rules.lock();
        let sender = Arc::new(Sender::new(connection, rules, &[])?);
        senders.lock().insert(self.subtask, Arc::downgrade(&sender));
        Ok(sender)
    }
}

impl Outlet for Direct {
    fn enough_bytes(&self) -> usize {
        CHUNK_BYTES
    }

    fn offer(&mut self, buffer: &mut Vec<u8>) -> Result<(), Fault> {
        let sender = match &self.sender {
            Some(sender) => sender,
            None => self.sender.insert(self.find_sender()?),
        };
        let mut rest = &buffer[..];
        while !rest.is_empty() {
            sender.send_some(&self.shared.topic, &mut rest, self.lane)?;
        }
        buffer.clear();
        Ok(())
    }

    fn room(&mut self, _buffered_bytes: usize, _waker: &Waker) -> Result<Room, Fault> {
        let Some(sender) = &self.sender else { return Ok(Room::Free) };
        sender.poll();
        sender.check()?;
        let is_full = sender.undelivered_bytes() > sender.room_bytes().min(MAX_UNDELIVERED_BYTES);
        self.full_since = is_full.then(|| self.full_since.unwrap_or_else(Instant::now));
        self.full_since.inspect(|&since| sender.warn_if_slow(since));
        Ok(if is_full { Room::Full(Some(POLL_INTERVAL)) } else { Room::Free })
    }

    fn prepare(&mut self, _checkpoint: u64, _buffer: &mut Vec<u8>) -> Result<Prepared, Fault> {
        let lane = self.lane;
        self.lane = (lane + 1) % LANES;
        let sync = self.sender.clone().map(|sender| Box::new(move || sender.drain(lane)) as Deferred);
        Ok(Prepared { sync, ..Prepared::default() })
    }
}
