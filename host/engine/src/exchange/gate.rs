//! Merges a task's channels into one stream: coalesces rows, combines watermarks, aligns barriers.
//!
//! A barrier overtakes once every channel has brought it. All that is ahead of it is then merged as
//! usual, but set aside, to be stored with the checkpoint and delivered after the barrier.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use wasmill_api::{Batch, Fault};
use wasmill_plan::{EdgeId, Route};

use super::frontier::{Frontier, Succession};
use super::inbox::Debts;
use super::{Ancestries, COALESCED_BYTES, Inbox, Message, Rows, consumers_of, is_small};
use crate::barrier::Barrier;
use crate::latch::Latch;
use crate::sizing::{Drain, Tuning};

/// One in this many receives keeps to strict turns, so that a channel which is ahead is never starved.
const FAIR_EVERY: u32 = 4;

/// What the receiver knows of one channel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ChannelSpec {
    pub edge: EdgeId,
    pub timed: bool,
    pub bootstrap: bool,
    /// The number of its producer's, among the job's [`Ancestries`].
    pub ancestry: Option<usize>,
}

/// Appends one edge's channels to each consumer's, and returns where they start.
pub(crate) fn number_channels(
    route: &Route,
    producers: usize,
    spec: impl Fn(usize) -> ChannelSpec,
    specs: &mut [Vec<ChannelSpec>],
) -> Vec<(usize, usize)> {
    if *route == Route::Chained {
        return Vec::new();
    }
    let mut first_channels: Vec<_> = specs.iter().map(|specs| (usize::MAX, specs.len())).collect();
    for producer in 0..producers {
        for consumer in consumers_of(route, producer, producers, specs.len()) {
            first_channels[consumer].0 = first_channels[consumer].0.min(producer);
            specs[consumer].push(spec(producer));
        }
    }
    first_channels
}

/// What a task takes in at once: at most one batch, then what ended it.
#[derive(Default)]
pub(crate) struct Arrival {
    /// Where the rows come from.
    pub edge: EdgeId,
    pub messages: Vec<Message>,
    /// For a barrier, how long its first channel was held for its last.
    pub alignment: Option<Duration>,
    rows: usize,
    /// The credit that it still holds, by channel. Repaying it when it is set aside would let each
    /// checkpoint make room for more.
    debts: Debts,
}

/// The receiving end of all of a task's channels.
pub(crate) struct Gate {
    inbox: Arc<Inbox>,
    specs: Vec<ChannelSpec>,
    frontier: Frontier,
    pub drain: Drain,
    batch_rows: usize,
    receives: u32,
    /// The channels whose barrier has been taken.
    held: usize,
    /// When the first of them was.
    held_since: Option<Duration>,
    /// What barriers have overtaken, oldest first.
    overtaken: VecDeque<Arrival>,
    unloaded: usize,
    unended: usize,
    unloaded_bootstraps: usize,
    /// Holds back the sources of the step's other inputs.
    latch: Option<Arc<Latch>>,
}

impl Gate {
    /// Says which of its channels carry on from which.
    pub fn set_successions(&mut self, successions: Vec<Succession>) {
        self.frontier.successions = successions;
    }

    pub fn new(
        inbox: Arc<Inbox>,
        specs: Vec<ChannelSpec>,
        ancestries: &Ancestries,
        restored_watermark: i64,
        tuning: &Tuning,
        latch: Option<Arc<Latch>>,
    ) -> Self {
        let families = ancestries.kin(specs.iter().map(|spec| spec.ancestry.filter(|_| spec.timed)));
        Self {
            inbox,
            frontier: Frontier::new(specs.iter().map(|spec| spec.timed), families, restored_watermark),
            drain: Drain::new(tuning.drain_time, tuning.first_credit_rows),
            batch_rows: tuning.batch_rows,
            receives: 0,
            held: 0,
            held_since: None,
            overtaken: VecDeque::new(),
            unloaded: specs.len(),
            unended: specs.len(),
            unloaded_bootstraps: specs.iter().filter(|spec| spec.bootstrap).count(),
            specs,
            latch,
        }
    }

    /// What comes next, for a task that is done with what came before.
    pub fn receive(&mut self, now: Duration) -> Result<Option<Arrival>, Fault> {
        if let Some(rows) = self.drain.asks_again(now) {
            self.inbox.lock().allow(rows, self.drain.rows_at_once());
        }
        let mut arrival = match self.overtaken.pop_front() {
            Some(arrival) => {
                let mut queues = self.inbox.lock();
                arrival.debts.iter().for_each(|&(channel, load)| queues.repay(channel, load));
                arrival
            }
            None => {
                let arrival = self.merge(false)?;
                self.held_since = self.held_since.or((self.held > 0).then_some(now));
                if arrival.messages.is_empty() && self.held < self.specs.len() {
                    return Ok(None);
                }
                arrival
            }
        };
        // A barrier comes alone, so that it can still overtake the last rows ahead of it.
        if arrival.messages.is_empty() && self.overtaken.is_empty() && self.held == self.specs.len() {
            arrival.alignment = self.held_since.map(|since| now.saturating_sub(since));
            arrival.messages.push(Message::Barrier(self.release()));
        }
        self.drain.took(now, arrival.rows);
        Ok(Some(arrival))
    }

    /// Whether it has delivered all the rows that an input will ever have.
    pub fn has_finished(&self, input: usize) -> bool {
        let mut channels = self.specs.iter().enumerate().filter(|(_, spec)| spec.edge.0 == input);
        self.overtaken.is_empty() && channels.all(|(channel, _)| self.frontier.has_finished(channel))
    }

    /// The most rows that its task should be given at once.
    pub fn rows_at_once(&self) -> usize {
        self.drain.rows_at_once().min(self.batch_rows)
    }

    /// The next barrier, if every channel has brought it.
    pub fn arrived_barrier(&self) -> Option<Barrier> {
        self.inbox.lock().arrived_barrier()
    }

    /// Takes the [`Self::arrived_barrier`], and returns it with all that it overtakes here.
    pub fn overtake(&mut self) -> Result<(Barrier, &VecDeque<Arrival>), Fault> {
        while self.held < self.specs.len() {
            let arrival = self.merge(true)?;
            if !arrival.messages.is_empty() || !arrival.debts.is_empty() {
                self.overtaken.push_back(arrival);
            }
        }
        Ok((self.release(), &self.overtaken))
    }

    fn release(&mut self) -> Barrier {
        (self.held, self.held_since) = (0, None);
        self.inbox.lock().release()
    }

    /// Takes what the channels have next ahead of their barriers, which may be nothing.
    fn merge(&mut self, keeps_credit: bool) -> Result<Arrival, Fault> {
        let inbox = self.inbox.clone();
        let mut queues = inbox.lock();
        let (mut arrival, mut parts, mut bytes, mut signal) = (Arrival::default(), Vec::<Rows>::new(), 0, None);
        self.receives = (self.receives + 1) % FAIR_EVERY;
        if self.receives > 0 {
            // Under backpressure this keeps senders together in event time, and so open windows few.
            queues.reorder(|second, first| self.frontier.lags(second, first));
        }
        let before = self.frontier.status();
        // Rows are never joined across a change of the watermark, which would make late rows on time.
        while signal.is_none() && self.frontier.status() == before {
            if let Some((edge, part, debts)) = parts.is_empty().then(|| queues.pop_bin()).flatten() {
                for (channel, load) in debts {
                    self.frontier.rows(channel);
                    if keeps_credit { arrival.debts.push((channel, load)) } else { queues.repay(channel, load) }
                }
                (arrival.edge, arrival.rows, bytes) = (edge, part.batch.rows, part.batch.bytes());
                parts.push(part);
                continue;
            }
            let Some((channel, next)) = queues.peek() else { break };
            if let (Message::Rows(next), Some(first)) = (next, parts.first()) {
                let is_small = |rows| is_small(rows, self.batch_rows);
                let fits =
                    is_small(first.batch.rows) && is_small(next.batch.rows) && arrival.rows < self.batch_rows / 2;
                if !fits
                    || bytes >= COALESCED_BYTES
                    || arrival.rows >= self.drain.rows_at_once()
                    || first.is_table
                    || next.is_table
                    || self.specs[channel].edge != arrival.edge
                {
                    break;
                }
            }
            let Some((message, load)) = queues.pop() else { break };
            if keeps_credit {
                arrival.debts.extend((!load.is_free()).then_some((channel, load)));
            } else {
                queues.repay(channel, load);
            }
            match message {
                Message::Rows(part) => {
                    self.frontier.rows(channel);
                    (arrival.edge, arrival.rows) = (self.specs[channel].edge, arrival.rows + part.batch.rows);
                    bytes += part.batch.bytes();
                    parts.push(part);
                }
                Message::Barrier(_) => self.held += 1,
                other => signal = self.note(channel, other),
            }
        }
        drop(queues);

        let (watermark, idle) = self.frontier.status();
        // A watermark that says nothing new still tells the next task that this one is no longer idle.
        let woke = before.1 && !idle;
        let messages = [
            coalesce(parts)?,
            (watermark > before.0 || woke).then_some(Message::Watermark(watermark)),
            (idle && self.frontier.status() != before).then_some(Message::Idle),
            signal,
        ];
        arrival.messages.extend(messages.into_iter().flatten());
        Ok(arrival)
    }

    /// Takes one channel's word on time or progress, and returns the task's own if that follows.
    fn note(&mut self, channel: usize, message: Message) -> Option<Message> {
        match message {
            Message::Watermark(watermark) => self.frontier.advance(channel, watermark),
            Message::Idle => self.frontier.idle(channel),
            Message::Loaded => {
                self.unloaded_bootstraps -= usize::from(self.specs[channel].bootstrap);
                if let Some(latch) = self.latch.take_if(|_| self.unloaded_bootstraps == 0) {
                    latch.count_down();
                }
                self.unloaded -= 1;
                return (self.unloaded == 0).then_some(message);
            }
            Message::End => {
                self.frontier.advance(channel, i64::MAX);
                self.unended -= 1;
                return (self.unended == 0).then_some(message);
            }
            Message::Rows(_) | Message::Barrier(_) => unreachable!("the caller handles these"),
        }
        None
    }
}

fn coalesce(mut parts: Vec<Rows>) -> Result<Option<Message>, Fault> {
    if parts.len() <= 1 {
        return Ok(parts.pop().map(Message::Rows));
    }
    let read_at = parts.iter().filter_map(|part| part.read_at).min();
    let batches: Vec<Batch> = parts.into_iter().map(|part| part.batch).collect();
    Ok(Some(Message::Rows(Rows::new(Batch::concat(&batches)?, read_at))))
}
