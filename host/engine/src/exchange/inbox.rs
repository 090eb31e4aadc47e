//! The queues into one task, each bounded in bytes by credit.
//!
//! A send always succeeds, but one that overdraws its channel stops the sending task until the
//! receiver has drained it. So nothing ever waits while holding a buffer, any batch fits any budget,
//! and a channel holds at most its credit plus one call's output.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Waker;

use parking_lot::{Mutex, MutexGuard};

use super::Message;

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

#[derive(Default)]
struct Channel {
    /// Each message with the credit that it took.
    queue: VecDeque<(Message, usize)>,
    bytes: usize,
    /// The sender, while this channel is what stops it.
    debtor: Option<Arc<Credit>>,
    /// Its barrier has been taken, and the other channels' have not.
    held: bool,
}

/// The receiver's view of its channels.
pub(crate) struct Queues {
    channels: Vec<Channel>,
    /// The channels that have messages and are not held, each once, in turn.
    ready: VecDeque<u32>,
    credit_bytes: usize,
}

impl Queues {
    /// Lets the second channel in turn go first if `goes_first(second, first)`.
    pub fn reorder(&mut self, goes_first: impl FnOnce(usize, usize) -> bool) {
        if self.ready.len() > 1 && goes_first(self.ready[1] as usize, self.ready[0] as usize) {
            self.ready.swap(0, 1);
        }
    }

    /// The next message and its channel.
    pub fn peek(&self) -> Option<(usize, &Message)> {
        let channel = *self.ready.front()? as usize;
        Some((channel, &self.channels[channel].queue.front()?.0))
    }

    /// Takes what [`Self::peek`] shows. After a barrier its channel is held until [`Self::release`].
    pub fn pop(&mut self) -> Option<Message> {
        let index = self.ready.pop_front()?;
        let channel = &mut self.channels[index as usize];
        let (message, bytes) = channel.queue.pop_front()?;
        channel.bytes -= bytes;
        // Waiting for half saves waking the sender for every batch.
        if let Some(debtor) = channel.debtor.take_if(|_| channel.bytes <= self.credit_bytes / 2) {
            debtor.repay();
        }
        channel.held = matches!(message, Message::Barrier(_));
        if !channel.held && !channel.queue.is_empty() {
            self.ready.push_back(index);
        }
        Some(message)
    }

    /// Lets every channel flow again, once all are held.
    pub fn release(&mut self) {
        for (index, channel) in self.channels.iter_mut().enumerate() {
            channel.held = false;
            if !channel.queue.is_empty() {
                self.ready.push_back(index as u32);
            }
        }
    }
}

/// All the channels into one task.
pub(crate) struct Inbox {
    queues: Mutex<Queues>,
    receiver: Waker,
}

impl Inbox {
    /// Shares `budget_bytes` among `channels` channels.
    pub fn new(channels: usize, budget_bytes: usize, receiver: Waker) -> Self {
        let queues = Queues {
            channels: (0..channels).map(|_| Channel::default()).collect(),
            ready: VecDeque::new(),
            credit_bytes: budget_bytes / channels.max(1),
        };
        Self { queues: Mutex::new(queues), receiver }
    }

    pub fn lock(&self) -> MutexGuard<'_, Queues> {
        self.queues.lock()
    }

    pub fn send(&self, index: usize, message: Message, sender: &Arc<Credit>) {
        // A small batch costs more than its rows, and idleness may come and go without any.
        let bytes = match &message {
            Message::Rows(rows) => rows.batch.bytes() + 128 * (1 + rows.batch.columns.len()),
            Message::Idle => size_of::<Message>(),
            _ => 0,
        };
        let mut guard = self.queues.lock();
        let queues = &mut *guard;
        let channel = &mut queues.channels[index];
        if let (Message::Watermark(new), Some((Message::Watermark(last), _))) = (&message, channel.queue.back_mut()) {
            *last = *new;
            return;
        }
        let becomes_ready = channel.queue.is_empty() && !channel.held;
        channel.queue.push_back((message, bytes));
        channel.bytes += bytes;
        if channel.bytes > queues.credit_bytes && channel.debtor.is_none() {
            sender.overdrawn_channels.fetch_add(1, Ordering::AcqRel);
            channel.debtor = Some(sender.clone());
        }
        if becomes_ready {
            queues.ready.push_back(index as u32);
            drop(guard);
            self.receiver.wake_by_ref();
        }
    }
}
