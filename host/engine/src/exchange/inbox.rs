//! The queues into one task, each bounded by credit: in bytes for memory, and in rows for time.
//!
//! A send always succeeds, but one that overdraws its channel stops the sending task until the
//! receiver has drained it. So nothing ever waits while holding a buffer, any batch fits any budget,
//! and a channel holds at most its credit plus one call's output.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Waker;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::Message;
use crate::control::Barrier;
use crate::job::Tuning;

/// Whether one task may go on sending.
pub(crate) struct Credit {
    overdrawn_channels: AtomicUsize,
    waker: Waker,
}

impl Credit {
    pub fn new(waker: Waker) -> Self {
        Self { overdrawn_channels: AtomicUsize::new(0), waker }
    }

    pub fn is_available(&self) -> bool {
        self.overdrawn_channels.load(Ordering::Acquire) == 0
    }

    fn repay(&self) {
        if self.overdrawn_channels.fetch_sub(1, Ordering::AcqRel) == 1 {
            self.waker.wake_by_ref();
        }
    }
}

/// An amount of credit.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Load {
    bytes: usize,
    rows: usize,
}

impl Load {
    /// A small batch costs more than its rows, and idleness may come and go without any.
    fn of(message: &Message) -> Self {
        match message {
            Message::Rows(rows) => {
                Self { bytes: rows.batch.bytes() + 128 * (1 + rows.batch.columns.len()), rows: rows.batch.rows }
            }
            Message::Idle => Self { bytes: size_of::<Message>(), rows: 0 },
            _ => Self::default(),
        }
    }

    pub fn is_free(self) -> bool {
        self.bytes == 0
    }
}

#[derive(Default)]
struct Channel {
    /// Each message with the credit that it took.
    queue: VecDeque<(Message, Load)>,
    owed: Load,
    /// The sender, while this channel is what stops it.
    debtor: Option<Arc<Credit>>,
    /// Its barrier has been taken, and the other channels' have not.
    held: bool,
    /// How many barriers it has brought that have not been released.
    barriers: usize,
}

/// The receiver's view of its channels.
pub(crate) struct Queues {
    channels: Vec<Channel>,
    /// The channels that have messages and are not held, each once, in turn.
    ready: VecDeque<u32>,
    /// Each channel's.
    credit: Load,
    /// The barriers that have not been released, each with the number of channels that have brought it.
    barriers: VecDeque<(Barrier, usize)>,
}

impl Queues {
    /// Lets the second channel in turn go first if `goes_first(second, first)`.
    pub(super) fn reorder(&mut self, goes_first: impl FnOnce(usize, usize) -> bool) {
        if self.ready.len() > 1 && goes_first(self.ready[1] as usize, self.ready[0] as usize) {
            self.ready.swap(0, 1);
        }
    }

    /// The next message and its channel.
    pub(super) fn peek(&self) -> Option<(usize, &Message)> {
        let channel = *self.ready.front()? as usize;
        Some((channel, &self.channels[channel].queue.front()?.0))
    }

    /// Takes what [`Self::peek`] shows, with the credit to repay. After a barrier its channel is held
    /// until [`Self::release`].
    pub(super) fn pop(&mut self) -> Option<(Message, Load)> {
        let index = self.ready.pop_front()?;
        let channel = &mut self.channels[index as usize];
        let (message, load) = channel.queue.pop_front()?;
        channel.held = matches!(message, Message::Barrier(_));
        if !channel.held && !channel.queue.is_empty() {
            self.ready.push_back(index);
        }
        Some((message, load))
    }

    pub(super) fn repay(&mut self, index: usize, load: Load) {
        let channel = &mut self.channels[index];
        channel.owed = Load { bytes: channel.owed.bytes - load.bytes, rows: channel.owed.rows - load.rows };
        // Waiting for half saves waking the sender for every batch.
        let is_low = channel.owed.bytes <= self.credit.bytes / 2 && channel.owed.rows <= self.credit.rows / 2;
        if let Some(debtor) = channel.debtor.take_if(|_| is_low) {
            debtor.repay();
        }
    }

    /// Shares `rows` among the channels.
    pub(super) fn allow(&mut self, rows: usize) {
        self.credit.rows = rows.div_ceil(self.channels.len().max(1));
    }

    /// The next barrier, once every channel has brought it, whatever is queued ahead of it.
    pub(super) fn arrived_barrier(&self) -> Option<Barrier> {
        self.barriers.front().filter(|(_, channels)| *channels == self.channels.len()).map(|(barrier, _)| *barrier)
    }

    /// Lets every channel flow again, once all are held, and returns the barrier that held them.
    pub(super) fn release(&mut self) -> Barrier {
        for (index, channel) in self.channels.iter_mut().enumerate() {
            (channel.held, channel.barriers) = (false, channel.barriers - 1);
            if !channel.queue.is_empty() {
                self.ready.push_back(index as u32);
            }
        }
        self.barriers.pop_front().expect("only a barrier holds a channel").0
    }

    /// Returns whether every channel has now brought it.
    fn count_barrier(&mut self, index: usize, barrier: Barrier) -> bool {
        let place = self.channels[index].barriers;
        self.channels[index].barriers += 1;
        if place == self.barriers.len() {
            self.barriers.push_back((barrier, 0));
        }
        self.barriers[place].1 += 1;
        self.barriers[place].1 == self.channels.len()
    }
}

/// All the channels into one task.
pub(crate) struct Inbox {
    queues: Mutex<Queues>,
    receiver: Waker,
    drain_time: Duration,
}

impl Inbox {
    /// Shares `budget_bytes` among `channels` channels.
    pub fn new(channels: usize, budget_bytes: usize, tuning: &Tuning, receiver: Waker) -> Self {
        let mut queues = Queues {
            channels: (0..channels).map(|_| Channel::default()).collect(),
            ready: VecDeque::new(),
            credit: Load { bytes: budget_bytes / channels.max(1), rows: 0 },
            barriers: VecDeque::new(),
        };
        queues.allow(tuning.first_credit_rows);
        Self { queues: Mutex::new(queues), receiver, drain_time: tuning.drain_time }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Queues> {
        self.queues.lock()
    }

    /// Returns how long the receiver will take over the message, if all its channels are busy.
    pub fn send(&self, index: usize, message: Message, sender: &Arc<Credit>) -> Duration {
        let load = Load::of(&message);
        let mut guard = self.queues.lock();
        let queues = &mut *guard;
        let completes_barrier = matches!(message, Message::Barrier(barrier) if queues.count_barrier(index, barrier));
        let (channel, credit) = (&mut queues.channels[index], queues.credit);
        if let (Message::Watermark(new), Some((Message::Watermark(last), _))) = (&message, channel.queue.back_mut()) {
            *last = *new;
            return Duration::ZERO;
        }
        let becomes_ready = channel.queue.is_empty() && !channel.held;
        channel.queue.push_back((message, load));
        channel.owed = Load { bytes: channel.owed.bytes + load.bytes, rows: channel.owed.rows + load.rows };
        let is_overdrawn = channel.owed.bytes > credit.bytes || channel.owed.rows > credit.rows;
        if is_overdrawn && channel.debtor.is_none() {
            sender.overdrawn_channels.fetch_add(1, Ordering::AcqRel);
            channel.debtor = Some(sender.clone());
        }
        if becomes_ready {
            queues.ready.push_back(index as u32);
        }
        drop(guard);
        if becomes_ready || completes_barrier {
            self.receiver.wake_by_ref();
        }
        Duration::from_nanos((self.drain_time.as_nanos() as u64).saturating_mul(load.rows as u64) / credit.rows as u64)
    }
}
