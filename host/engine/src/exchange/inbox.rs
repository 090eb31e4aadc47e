//! The queues into one task, each bounded by credit: in bytes for memory, and in rows for time.
//!
//! A send always succeeds, but one that overdraws its channel stops the sending task until the
//! receiver has drained it. So nothing ever waits while holding a buffer, any batch fits any budget,
//! and a channel holds at most its credit plus one call's output.
//!
//! A few keyed rows with nothing queued ahead of them go into a bin that the channels of their edge
//! share. What their channel sends next waits for that bin, so each channel keeps its order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Waker;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use wasmill_plan::EdgeId;

use super::bin::{Bin, Deck};
use super::{COALESCED_BYTES, ChannelSpec, Message, Rows, is_small};
use crate::barrier::Barrier;
use crate::sizing::{Drain, Tuning};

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

fn batch_overhead(columns: usize) -> usize {
    128 * (1 + columns)
}

impl Load {
    /// A small batch costs more than its rows, and idleness may come and go without any.
    fn of(message: &Message) -> Self {
        match message {
            Message::Rows(rows) => {
                Self { bytes: rows.batch.bytes() + batch_overhead(rows.batch.columns.len()), rows: rows.batch.rows }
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
    /// How many times it has put rows in the bins that are waiting.
    binned: usize,
    edge: EdgeId,
}

impl Channel {
    fn borrow(&mut self, load: Load, credit: Load, sender: &Arc<Credit>) {
        self.owed = Load { bytes: self.owed.bytes + load.bytes, rows: self.owed.rows + load.rows };
        let is_overdrawn = self.owed.bytes > credit.bytes || self.owed.rows > credit.rows;
        if is_overdrawn && self.debtor.is_none() {
            sender.overdrawn_channels.fetch_add(1, Ordering::AcqRel);
            self.debtor = Some(sender.clone());
        }
    }
}

/// The credit that some rows hold, by channel.
pub(super) type Debts = Vec<(usize, Load)>;

/// Stands for the oldest bin among the channels that are ready.
const BIN: u32 = u32::MAX;

/// The receiver's view of its channels.
#[derive(Default)]
pub(crate) struct Queues {
    channels: Vec<Channel>,
    /// In turn: each bin, and each channel that has messages and waits for neither a barrier nor a bin.
    ready: VecDeque<u32>,
    bins: VecDeque<(EdgeId, Bin, Debts)>,
    /// A bin takes no more once it has this many rows.
    bin_rows: usize,
    /// The size of the last bin taken, which is the best guess at the next.
    last_bin_rows: usize,
    /// Each channel's.
    credit: Load,
    /// The barriers that have not been released, each with the number of channels that have brought it.
    barriers: VecDeque<(Barrier, usize)>,
}

impl Queues {
    /// Lets the second channel in turn go first if `goes_first(second, first)`.
    pub(super) fn reorder(&mut self, goes_first: impl FnOnce(usize, usize) -> bool) {
        if let (Some(&first), Some(&second)) = (self.ready.front(), self.ready.get(1))
            && ![first, second].contains(&BIN)
            && goes_first(second as usize, first as usize)
        {
            self.ready.swap(0, 1);
        }
    }

    /// Takes the rows of a bin, if that is next.
    pub(super) fn pop_bin(&mut self) -> Option<(EdgeId, Rows, Debts)> {
        self.ready.pop_front_if(|next| *next == BIN)?;
        let (edge, bin, debts) = self.bins.pop_front()?;
        for &(index, _) in &debts {
            let channel = &mut self.channels[index];
            channel.binned -= 1;
            if channel.binned == 0 && !channel.queue.is_empty() {
                self.ready.push_back(index as u32);
            }
        }
        self.last_bin_rows = bin.rows;
        Some((edge, bin.finish(), debts))
    }

    /// The next message and its channel, unless a bin is next.
    pub(super) fn peek(&self) -> Option<(usize, &Message)> {
        let channel = *self.ready.front()? as usize;
        Some((channel, &self.channels.get(channel)?.queue.front()?.0))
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

    /// Shares `rows` among the channels, of which the task takes `rows_at_once` in a batch.
    pub(super) fn allow(&mut self, rows: usize, rows_at_once: usize) {
        self.bin_rows = rows_at_once;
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
    batch_rows: usize,
}

impl Inbox {
    /// Shares `budget_bytes` among the channels.
    pub fn new(specs: &[ChannelSpec], budget_bytes: usize, tuning: &Tuning, receiver: Waker) -> Self {
        let mut queues = Queues {
            channels: specs.iter().map(|spec| Channel { edge: spec.edge, ..Channel::default() }).collect(),
            credit: Load { bytes: budget_bytes / specs.len().max(1), rows: 0 },
            ..Queues::default()
        };
        queues.allow(tuning.first_credit_rows, Drain::new(tuning.drain_time, tuning.first_credit_rows).rows_at_once());
        Self { queues: Mutex::new(queues), receiver, drain_time: tuning.drain_time, batch_rows: tuning.batch_rows }
    }

    /// The credit that is taken.
    pub fn used_bytes(&self) -> usize {
        self.lock().channels.iter().map(|channel| channel.owed.bytes).sum()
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
        let becomes_ready = channel.queue.is_empty() && !channel.held && channel.binned == 0;
        channel.queue.push_back((message, load));
        channel.borrow(load, credit, sender);
        if becomes_ready {
            queues.ready.push_back(index as u32);
        }
        drop(guard);
        if becomes_ready || completes_barrier {
            self.receiver.wake_by_ref();
        }
        self.time_for(load, credit)
    }

    /// As [`Self::send`] for the `picked` rows of a deck, unless they are many or would pass their channel's queue.
    pub(super) fn put_in_bin(
        &self,
        index: usize,
        deck: &Deck<'_>,
        picked: &[u32],
        sender: &Arc<Credit>,
    ) -> Option<Duration> {
        let mut guard = is_small(picked.len(), self.batch_rows).then(|| self.queues.lock())?;
        let Queues { channels, ready, bins, bin_rows, last_bin_rows, credit, .. } = &mut *guard;
        let (channel, credit) = (Some(&mut channels[index]).filter(|it| it.queue.is_empty() && !it.held)?, *credit);
        let has_room = |bin: &Bin| bin.rows < (*bin_rows).min(self.batch_rows / 2) && bin.bytes < COALESCED_BYTES;
        let newest = bins.iter().rposition(|(edge, ..)| *edge == channel.edge);
        let open = newest.filter(|&at| has_room(&bins[at].1));
        let at = open.unwrap_or_else(|| {
            // A bin behind a full one will probably fill too, and growing it would copy its rows.
            let expected = newest.map_or_else(|| std::mem::take(last_bin_rows), |full| bins[full].1.rows);
            bins.push_back((channel.edge, Bin::new(deck, picked.len().max(expected + expected / 8)), Vec::new()));
            ready.push_back(BIN);
            bins.len() - 1
        });
        let (_, bin, debts) = &mut bins[at];
        // A bin that stays small costs as much as a small batch.
        let overhead = if open.is_some() { size_of::<(usize, Load)>() } else { batch_overhead(deck.width()) };
        let load = Load { bytes: bin.add(deck, picked) + overhead, rows: picked.len() };
        debts.push((index, load));
        channel.binned += 1;
        channel.borrow(load, credit, sender);
        drop(guard);
        if open.is_none() {
            self.receiver.wake_by_ref();
        }
        Some(self.time_for(load, credit))
    }

    fn time_for(&self, load: Load, credit: Load) -> Duration {
        Duration::from_nanos((self.drain_time.as_nanos() as u64).saturating_mul(load.rows as u64) / credit.rows as u64)
    }
}
